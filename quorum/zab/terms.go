package zab

import (
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// A learner that has wire.Terms with its leader has replication.Tracing, a lease (lease.go), and a part in planned
// work (step_down.go, rebalance.go). None of ZAB's safety rests on them.

// tracer is what a Node remembers of Tracing from one role to the next. A restart loses it, with the connections
// that it was for.
type tracer struct {
	// tracedEpoch is the last epoch in which the Node served with Tracing, and tracedAfter was its After.
	tracedEpoch, tracedAfter jute.Epoch
	// followedEpoch is the last epoch in which the Node forwarded requests, and turn counts its streams in that epoch.
	followedEpoch jute.Epoch
	turn          int
}

// traceFromCurrentEpoch must come before a leader stores its new epoch. No epoch between the two can have been
// established: a quorum would have stored it, and one of them would have refused this leader.
func (l *leader) traceFromCurrentEpoch() {
	if l.tracedEpoch != l.current {
		l.tracedAfter = l.current
	}
	l.tracedEpoch = l.epoch
	l.terms = &wire.Terms{Lease: l.Lease, TracedAfter: l.tracedAfter}
}

// termsRequest returns the data for the ACK of NEWLEADER.
func (f *follower) termsRequest() []byte {
	if !f.sharesKeyring || f.epoch == f.followedEpoch && f.turn == replication.LastTurn {
		return nil
	}
	f.askedForTerms = true
	return wire.TermsRequest()
}

// openStream handles UPTODATE. What this server has forwarded in an earlier epoch is settled by now: it is in the
// history, or can never be. But if the server has only lost its link, the leader may still hold some of its requests.
// It then sends a barrier, and serves once that is answered.
func (f *follower) openStream(data []byte) {
	rejoins := f.epoch == f.followedEpoch
	if !rejoins {
		f.followedEpoch, f.turn = f.epoch, 0
	}
	if f.askedForTerms {
		f.terms = wire.ParseTerms(data)
	}
	if f.terms == nil {
		f.serve()
		return
	}
	f.turn++
	f.tracedEpoch, f.tracedAfter = f.epoch, f.terms.TracedAfter
	if !rejoins {
		f.serve()
		return
	}
	f.stage = barrierSent
	f.Host.Uplink(f.link).Forward(wire.Barrier(f.tracing().Stream))
}

func (f *follower) tracing() replication.Tracing {
	if f.terms == nil {
		return replication.Tracing{}
	}
	return replication.Tracing{Enabled: true, After: f.terms.TracedAfter, Stream: f.Sender.Stream(f.turn)}
}

func (l *leader) tracing() replication.Tracing {
	return replication.Tracing{Enabled: true, After: l.terms.TracedAfter}
}
