package sim

import (
	"io"
	"slices"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// phase is the part of a run that is under way.
type phase uint8

const (
	// storm has load and faults. Nothing is promised but safety.
	storm phase = iota
	// recovery lasts until every server and client works again.
	recovery
	// calm promises that requests are answered promptly, and that no connection is lost.
	calm
	// disturbance has one planned or clean change at a time, which clients must not notice. See disturbances.go.
	disturbance
)

const (
	// recoveryLimit allows for several elections that time out.
	recoveryLimit = 100 * tick
	// promptly bounds the wait for a reply while nothing else goes on. Pings, and all timers
	// but the sequence stage's, are further apart than that, so they seldom hide a wake-up that was lost.
	promptly = 40 * time.Millisecond
)

// simulate runs one seed. The world that it returns has the violation, if there was one.
func simulate(seed uint64, logs io.Writer) *world {
	w := newWorld(seed, logs)
	defer w.close()
	for _, part := range []func(){w.runStorm, w.awaitRecovery, w.takeTurns, w.floodBesideBystander, w.disturb, w.awaitExpiries, w.finish} {
		if w.violation == nil {
			part()
		}
	}
	return w
}

// promisesService is false while epochs keep running out, since each end of one is an election.
func (w *world) promisesService() bool {
	return w.phase == calm && (w.scenario.isStandalone() || w.scenario.epochLength == 0)
}

func (w *world) awaitRecovery() {
	w.logf("the faults have stopped")
	w.phase = recovery
	w.heal()
	w.settle()
	w.logf("all have recovered")
	w.phase = calm
}

// settle waits until the servers agree, and each client has then been served with no change of role.
func (w *world) settle() {
	for end := w.now + recoveryLimit; w.violation == nil; {
		w.runFor(tick / 2)
		began := w.now
		if w.now-w.lastChangeOfRole >= tick && w.serversAgree() && w.serveEveryClient() && w.lastChangeOfRole < began {
			return
		}
		if w.now > end {
			w.failf("%w: no recovery in %v: %v", errService, recoveryLimit, w.describe())
		}
	}
}

func (w *world) serversAgree() bool {
	var zxids []jute.Zxid
	for _, s := range w.servers {
		status := s.status()
		if status.Mode == "" || status.Mode == figures.ReadOnly {
			return false
		}
		zxids = append(zxids, status.Zxid)
	}
	// A server that has no txn of the newest epoch yet may show the epoch's start instead.
	zxids = slices.DeleteFunc(zxids, func(z jute.Zxid) bool { return z.Counter() == 0 })
	return len(slices.Compact(zxids)) <= 1
}

// serveEveryClient reports whether each got a write and a sync through at the first try.
func (w *world) serveEveryClient() bool {
	var last []*request
	for _, c := range w.clients {
		if !c.isServed() || c.connection.isReadOnly {
			return false
		}
	}
	for _, c := range w.clients {
		// With short epochs, a write by each client might always use one up.
		if w.scenario.epochLength == 0 || w.phase == recovery {
			c.send(c.smallWrite("/b"))
		}
		last = append(last, c.send(operation{kind: jute.OpSync, path: "/"}))
	}
	return w.awaitReplies(tick, last...)
}

func (w *world) awaitReplies(limit time.Duration, requests ...*request) bool {
	return w.runUntil(limit, func() bool {
		return !slices.ContainsFunc(requests, func(r *request) bool { return r.reply == nil })
	})
}

// takeTurns lets one or two clients at a time send a few requests, with no other traffic to wake a stage that has been forgotten.
func (w *world) takeTurns() {
	for range 25 {
		var sent []*request
		for range 1 + w.IntN(2) {
			if c := oneOf(w.dice, w.clients...); c.isServed() {
				c.habits.writes = 0.6
				for range 1 + w.IntN(3) {
					sent = append(sent, c.send(c.randomOperation()))
				}
			}
		}
		for _, r := range sent {
			w.expectReply(r, promptly+w.scenario.transferTime())
		}
	}
}

func (w *world) expectReply(r *request, limit time.Duration) {
	if !w.awaitReplies(limit, r) && w.promisesService() {
		w.failf("%w: %s has had no reply from %v to xid %d, %v, sent at %v",
			errService, r.connection.client.name, r.connection.server, r.xid, r.operation, r.sentAt)
	}
}

// transferTime allows for the largest value, which may cross small windows on its way there and back.
func (s *scenario) transferTime() time.Duration {
	windows := 1 + s.largestValue/min(s.clientWindow, s.serverWindow, s.linkWindow)
	return 3 * (time.Duration(windows-1)*2*time.Millisecond + time.Duration(s.largestValue)*costOfReading)
}

// finish has every client see the end of the history, so that each event is due, and then checks all that has happened.
func (w *world) finish() {
	w.settle()
	w.checkNothingIsLeft()
	var replicas []replicaState
	for _, s := range w.servers {
		if in := s.instance; w.violation == nil {
			in.Go(func() {
				state, err := in.state()
				if err != nil {
					w.failf("%w: %v has no tree to show: %w", errService, s, err)
				}
				replicas = append(replicas, state)
			})
		}
	}
	if !w.runUntil(promptly, func() bool { return len(replicas) == len(w.servers) }) {
		w.failf("%w: a server does not show its tree", errService)
		return
	}
	if err := w.check(w.highestApplied(), replicas); err != nil {
		w.failf("%w", err)
	}
}

// highestApplied needs a world that has recovered. A server that has just started applies its whole log, committed or not.
func (w *world) highestApplied() (zxid jute.Zxid) {
	for _, s := range w.servers {
		if status := s.status(); status.Mode != "" {
			zxid = max(zxid, status.Zxid)
		}
	}
	return zxid
}
