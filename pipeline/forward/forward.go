// Package forward takes the place of the sequence stage on a follower or an observer. It puts the
// writes of this server's clients in one order, and gives that order to the leader and to apply alike.
package forward

import (
	"rookery/internal/fifo"
	"rookery/internal/mpsc"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// Out is what one Step has to tell the others. The Jobs must reach apply before the Packets leave, since their txns could otherwise come first.
type Out struct {
	Jobs []*message.Job
	// Packets are for the Uplink of Service.
	Packets []byte
	Service *message.Service
	// Done counts the commands that have been carried out.
	Done int
}

// Stage is the forward stage. Any goroutine may call Put and Tell.
type Stage struct {
	batchBytes int
	inbox      mpsc.Queue[input]

	// service is nil unless writes are being forwarded.
	service *message.Service
	taken   []input
	waiting fifo.Queue[*message.Job]
	who     []byte
}

type input struct {
	job     *message.Job
	command message.ForWrites
}

// New returns a stage that waits for message.StartWrites.
func New(limits shared.Limits) *Stage { return &Stage{batchBytes: limits.BatchBytes} }

// Put queues a job.
func (s *Stage) Put(job *message.Job) { s.inbox.Push(input{job: job}) }

// Tell queues message.StartWrites or message.StopWrites.
func (s *Stage) Tell(command message.ForWrites) { s.inbox.Push(input{command: command}) }

// Step forwards about a batch's worth of requests.
func (s *Stage) Step(out *Out) message.Progress {
	s.collect(out)
	out.Service = s.service
	for !s.waiting.Empty() {
		if len(out.Packets) >= s.batchBytes {
			return message.More
		}
		job := s.waiting.Pop()
		job.Dropped = job.Conn.Superseded.Load() // Its client has resumed, and may already have looked.
		if !job.Dropped {
			out.Packets = s.appendPackets(out.Packets, job)
		}
		out.Jobs = append(out.Jobs, job)
	}
	return message.Idle
}

func (s *Stage) collect(out *Out) {
	s.taken = s.inbox.Drain(s.taken)
	for _, in := range s.taken {
		switch command := in.command.(type) {
		case nil:
			s.waiting.Push(in.job)
		case message.StartWrites:
			s.service = command.Service
			out.Done++
		case message.StopWrites:
			s.service, s.waiting = nil, fifo.Queue[*message.Job]{}
			out.Done++
		}
	}
}

// syncOnRoot is the body of a sync.
var syncOnRoot = jute.AppendString(nil, "/")

func (s *Stage) appendPackets(packets []byte, job *message.Job) []byte {
	s.who = request.AppendIdentities(s.who[:0], job.Who)
	packet := request.Forwarded{Stream: s.service.Tracing.Stream, Session: job.Conn.Session, Who: s.who}
	for frames := job.Unanswered; len(frames) > 0; {
		packet.Request, frames = request.Next(frames)
		if request.IsNodeRead(packet.Op) {
			continue
		}
		if packet.Op != request.OpResumeLocal {
			packets = packet.Append(packets)
		}
		if packet.IsRevalidate() || packet.Op == request.OpResumeLocal {
			// The sync makes the handshake wait for the session's writes through its
			// former server. The client then sees them, and none can be mistaken for a new one.
			packet.Op, packet.Body = jute.OpSync, syncOnRoot
			packets = packet.Append(packets)
		}
	}
	return packets
}
