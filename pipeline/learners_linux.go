package pipeline

import (
	"bytes"
	"sync"

	"github.com/valyala/bytebufferpool"

	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
)

var forwardedBuffers bytebufferpool.Pool

// forwarded is a run of packets from one learner.
type forwarded struct {
	link    replication.LinkID
	packets *bytebufferpool.ByteBuffer
	credits *mpsc.Credits
}

func (f *forwarded) cost() mpsc.Cost { return mpsc.Cost{Items: 1, Bytes: int64(f.packets.Len())} }

// linkTable bounds what each learner has waiting for the sequence stage.
type linkTable struct {
	credits sync.Map // replication.LinkID to *mpsc.Credits.
}

func (t *linkTable) creditsOf(link replication.LinkID) *mpsc.Credits {
	credits, ok := t.credits.Load(link)
	if !ok {
		credits, _ = t.credits.LoadOrStore(link, mpsc.NewCredits(linkInFlight))
	}
	return credits.(*mpsc.Credits)
}

// Forwarded implements replication.Sequencer.
func (s *sequencer) Forwarded(link replication.LinkID, packets []byte) bool {
	if s.ended() {
		return true
	}
	for d := jute.NewDecoder(packets); len(d.Rest()) > 0; {
		if !new(uplinkPacket).decode(&d) {
			return false
		}
	}
	credits := s.links.creditsOf(link)
	if !credits.Available() {
		return false
	}
	f := &forwarded{link: link, packets: forwardedBuffers.Get(), credits: credits}
	f.packets.Set(packets)
	credits.Reserve(f.cost())
	s.inbox.Push(intake{forwarded: f})
	return true
}

// Touch implements replication.Sequencer. A link's pings are its bound: one in half a tick, and one for each round of syncs.
func (s *sequencer) Touch(touches []replication.Touch) {
	if len(touches) > 0 && !s.ended() {
		s.inbox.Push(intake{touches: append([]replication.Touch(nil), touches...)})
	}
}

// LinkClosed implements replication.Sequencer.
func (s *sequencer) LinkClosed(link replication.LinkID) { s.links.credits.Delete(link) }

// sequenceForwarded gives every request a txn or an answer, in order: a learner waits for each in turn.
func (s *sequencer) sequenceForwarded(f *forwarded) {
	for d := jute.NewDecoder(f.packets.B); len(d.Rest()) > 0 && !s.exhausted; {
		var packet uplinkPacket
		packet.decode(&d)
		switch packet.Op {
		case opResume:
			timeout := jute.NewDecoder(packet.body)
			s.quorum.AnswerRevalidate(f.link, packet.session, s.sessions.Resume(packet.session, timeout.Int32(), f.link))
		case jute.OpSync:
			s.propose()
			s.quorum.AnswerSync(f.link)
		default:
			standing := jute.SessionMoved
			if string(packet.who) != replication.SessionMovedIdentities {
				standing = s.standingOf(packet.session, f.link)
			}
			s.sequenceWrite(packet.session, f.link, packet.request, s.identities(packet.who), standing)
		}
	}
	f.credits.Return(f.cost())
	if cap(f.packets.B) <= maxPooled {
		forwardedBuffers.Put(f.packets)
	}
}

// standingOf takes a session that it has never heard of to be local to the learner, if there may be such.
func (s *sequencer) standingOf(id jute.SessionID, link replication.LinkID) jute.Code {
	standing := s.sessions.Check(id, link)
	if standing == jute.SessionExpired && s.p.locals.enabled() && !s.closed.has(id) {
		return jute.OK
	}
	return standing
}

func (s *sequencer) identities(encoded []byte) []auth.Identity {
	if !bytes.Equal(encoded, s.lastWhoEncoded) {
		s.lastWho, s.lastWhoEncoded = decodeIdentities(encoded), append(s.lastWhoEncoded[:0], encoded...)
	}
	return s.lastWho
}
