package pipeline

import (
	"slices"
	"sync"

	"github.com/valyala/bytebufferpool"

	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// What the links between servers tell the stages. Each handle belongs to one Service, and does nothing once that has ended.

var forwardedBuffers bytebufferpool.Pool

// sequencer is a replication.Sequencer, where its methods are described.
type sequencer struct {
	p       *Pipeline
	service *message.Service
	// credits bounds what each learner has waiting for the sequence stage.
	mu      sync.Mutex
	credits map[replication.LinkID]*mpsc.Credits
}

func (s *sequencer) hasEnded() bool { return s.service == nil || s.p.state.Service.Load() != s.service }

func (s *sequencer) Forwarded(link replication.LinkID, packets []byte) bool {
	if s.hasEnded() {
		return true
	}
	for d := jute.NewDecoder(packets); len(d.Rest()) > 0; {
		if wellFormed := new(request.Forwarded).Decode(&d); !wellFormed {
			return false
		}
	}
	credits := s.creditsOf(link)
	if !credits.Available() {
		return false
	}
	f := &message.Forwarded{Service: s.service, Link: link, Packets: forwardedBuffers.Get(), Credits: credits}
	f.Packets.Set(packets)
	credits.Reserve(costOf(f))
	s.p.sequence.stage.PutForwarded(f)
	s.p.sequence.wake()
	return true
}

func costOf(f *message.Forwarded) mpsc.Cost {
	return mpsc.Cost{Items: 1, Bytes: int64(f.Packets.Len())}
}

// release follows the sequencing of f.
func release(f *message.Forwarded) {
	f.Credits.Return(costOf(f))
	if cap(f.Packets.B) <= message.MaxPooled {
		forwardedBuffers.Put(f.Packets)
	}
}

func (s *sequencer) creditsOf(link replication.LinkID) *mpsc.Credits {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.credits == nil {
		s.credits = map[replication.LinkID]*mpsc.Credits{}
	}
	if s.credits[link] == nil {
		s.credits[link] = mpsc.NewCredits(s.p.state.Limits.LinkInFlight)
	}
	return s.credits[link]
}

func (s *sequencer) LinkClosed(link replication.LinkID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.credits, link)
}

// Touch is bounded by a link's pings: one in half a tick, and one for each round of syncs.
func (s *sequencer) Touch(touches []replication.Touch) {
	if len(touches) > 0 && !s.hasEnded() {
		s.p.tellSequence(message.Touches{Service: s.service, Sessions: slices.Clone(touches)})
	}
}

// learner is a replication.Learner, where its methods are described.
type learner struct {
	p       *Pipeline
	service *message.Service
}

func (l learner) Synced() {
	l.p.answerApply(message.Answer{Service: l.service, Kind: message.Synced, After: l.p.state.Watermarks.Due()})
}

// Revalidated needs no session id, since verdicts come in the order of the questions.
func (l learner) Revalidated(_ jute.SessionID, valid bool) {
	l.p.answerApply(message.Verdict(l.service, valid))
}

func (l learner) Touches() []replication.Touch {
	return l.p.state.TakeTouches(&l.p.state.Heard, l.p.options.Scheduler.Now())
}
