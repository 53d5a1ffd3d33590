package pipeline

import (
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
)

// forwarder takes the sequence stage's place on a follower or observer. It puts
// the local writes in one order, and gives it to the leader and the apply stage alike.
type forwarder struct {
	*term
	leader       replication.Uplink
	packets, who []byte
}

// syncBody is the body of a sync on the root.
var syncBody = jute.AppendString(nil, "/")

func (p *Pipeline) follow(mode figures.Mode, epoch jute.Epoch, leader replication.Uplink) *forwarder {
	f := &forwarder{term: p.newTerm(mode, epoch), leader: leader}
	f.begin(f.run)
	return f
}

func (f *forwarder) run() {
	var work []intake
	for {
		select {
		case <-f.inbox.Ready():
		case <-f.stopping:
			return
		}
		work = f.inbox.Drain(work)
		for i, in := range work {
			f.encode(in.job)
			f.p.apply.takeJob(in.job)
			if len(f.packets) >= batchBytes || (len(f.packets) > 0 && i == len(work)-1) {
				f.leader.Forward(f.packets)
				f.packets = f.packets[:0]
			}
		}
	}
}

func (f *forwarder) encode(j *job) {
	j.dropped = j.client.superseded.Load()
	f.who = appendIdentities(f.who[:0], j.who)
	packet := uplinkPacket{session: j.client.session, who: f.who}
	for frames := j.frames.B; len(frames) > 0 && !j.dropped; {
		packet.request, frames = nextRequest(frames)
		if isNodeRead(packet.Op) {
			continue
		}
		if packet.Op != opResumeLocal {
			f.packets = packet.append(f.packets)
		}
		if packet.Op == opResume || packet.Op == opResumeLocal {
			// The sync makes the handshake wait for the session's writes through its
			// former server. The client then sees them, and none can be mistaken for a new one.
			packet.Op, packet.body = jute.OpSync, syncBody
			f.packets = packet.append(f.packets)
		}
	}
}

// Synced implements replication.Learner.
func (f *forwarder) Synced() {
	f.p.apply.push(applyWork{answer: synced, after: f.p.marks.due(), term: f.term})
}

// Revalidated implements replication.Learner. Verdicts come in the order of the questions.
func (f *forwarder) Revalidated(_ jute.SessionID, valid bool) {
	f.p.apply.push(applyWork{answer: verdictOf(valid), term: f.term})
}

// Touches implements replication.Learner.
func (f *forwarder) Touches() []replication.Touch { return f.p.heard.take() }
