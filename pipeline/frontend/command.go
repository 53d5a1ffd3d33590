package frontend

import (
	"bytes"
	"net"
	"time"

	"rookery/pipeline/message"
)

// commandTimeout bounds a four-letter command, the reading of its reply included.
const commandTimeout = 30 * time.Second

// Command is a four-letter command. It is answered on another goroutine, since that may wait
// for locks and for the frontends themselves. The reply comes back as message.CommandOutput.
type Command struct {
	Conn *message.Conn
	Word []byte
}

func (c *connection) beginCommand(borrowed []byte) {
	c.phase = answeringCommand
	c.countReceived(1)
	c.socket.OutliveEOF()
	c.socket.CloseAfter(commandTimeout, errCommandTimeout)
	c.f.Out.Commands = append(c.f.Out.Commands, Command{Conn: &c.Conn, Word: bytes.Clone(borrowed)})
	c.f.askForStep()
}

func (f *Frontend) sendCommandOutput(output message.CommandOutput) error {
	c := f.find(output.Conn)
	switch {
	case c == nil || !c.socket.IsOpen():
		return net.ErrClosed
	case c.socket.Room() <= 0:
		return message.ErrNoRoom
	}
	c.socket.Queue(append(c.socket.Buffer(), output.Part...))
	return nil
}

func (f *Frontend) endCommand(ended message.CommandEnded) {
	switch c := f.find(ended.Conn); {
	case c == nil:
	case ended.Refused:
		c.socket.Close(errTooManyCommands)
	default:
		c.countSent(1, 0)
		c.socket.Finish(errCommandAnswered)
	}
}
