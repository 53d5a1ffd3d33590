//go:build linux

package server

import (
	"errors"
	"net"
	"time"

	"github.com/panjf2000/ants/v2"

	"rookery/pipeline"
	"rookery/pipeline/message"
)

const (
	// commandWorkers is how many four-letter commands may run at once. More are closed.
	commandWorkers = 256
	// roomPoll is how often a long reply looks whether its reader has made room.
	roomPoll = 2 * time.Millisecond
)

func newCommandPool() (*ants.Pool, error) {
	return ants.NewPool(commandWorkers, ants.WithNonblocking(true), ants.WithPanicHandler(func(cause any) { panic(cause) }))
}

// answerWord runs a four-letter command off the reactor that has read it.
func (s *Server) answerWord(word []byte, reply *pipeline.CommandReply) {
	err := s.commands.Submit(func() {
		if s.monitor.AnswerWord(replyWriter{&s.source, reply}, word) == nil {
			reply.End()
		}
	})
	if err != nil {
		reply.Refuse()
	}
}

// replyWriter sends a command's reply no faster than it is read.
type replyWriter struct {
	source *source
	reply  *pipeline.CommandReply
}

func (w replyWriter) Write(part []byte) (int, error) {
	for {
		err := net.ErrClosed
		w.source.whileOpen(func() { err = w.reply.TrySend(part) })
		switch {
		case err == nil:
			return len(part), nil
		case !errors.Is(err, message.ErrNoRoom):
			return 0, err
		}
		time.Sleep(roomPoll)
	}
}
