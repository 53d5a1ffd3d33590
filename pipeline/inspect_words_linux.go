package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// commandTimeout bounds a four-letter command, the reading of its reply included.
	commandTimeout = 30 * time.Second
	// roomPoll is how often a long reply looks whether its reader has made room.
	roomPoll = 2 * time.Millisecond
)

var (
	errAnswered        = errors.New("a four-letter command was answered")
	errTooManyCommands = fmt.Errorf("more than %d four-letter commands at once", commandWorkers)
	errCommandTimeout  = fmt.Errorf("the reply to a four-letter command was not read within %v", commandTimeout)
)

// command answers off the reactor, since a command may wait for locks and for the reactors themselves.
func (c *client) command(borrowed []byte) {
	p, command := c.shard.p, bytes.Clone(borrowed)
	c.phase = leaving
	c.countReceived(1)
	c.conn.OutliveEOF()
	c.conn.CloseAfter(commandTimeout, errCommandTimeout)
	err := p.commands.Submit(func() {
		if p.monitor.AnswerWord(replyWriter{c}, command) == nil {
			c.shard.loop.Post(func() {
				c.countSent(1, 0)
				c.conn.Finish(errAnswered)
			})
		}
	})
	if err != nil {
		c.conn.Close(errTooManyCommands)
	}
}

// replyWriter sends a command's reply from another goroutine, no faster than it is read.
type replyWriter struct{ *client }

func (w replyWriter) Write(part []byte) (int, error) {
	for ; ; time.Sleep(roomPoll) {
		var open, sent bool
		w.shard.p.inspector.whileOpen(func() {
			on(w.shard, func() {
				open, sent = w.conn.IsOpen(), w.conn.Room() > 0
				if sent {
					w.conn.Queue(append(w.conn.Buffer(), part...))
				}
			})
		})
		if !open {
			return 0, net.ErrClosed
		}
		if sent {
			return len(part), nil
		}
	}
}
