package sim

import (
	"fmt"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// checker judges a finished run. It replays the committed history in the model, running each
// client's request again at the place of its txn, and then holds all that the clients saw against that.
//
// That is stricter than a search for some linearization, and takes linear time: the zxids say which order it must be.
type checker struct {
	world   *world
	history history
	model   *model
	// lifetimes has each session that the history has begun.
	lifetimes map[jute.SessionID]*lifetime
}

// lifetime holds the positions at which a global session began and ended. ended is zero while it lives.
type lifetime struct{ began, ended int }

func (w *world) check(last jute.Zxid, replicas []replicaState) error {
	h, err := w.historyThrough(last)
	if err != nil {
		return err
	}
	c := &checker{world: w, history: h, model: newModel(), lifetimes: map[jute.SessionID]*lifetime{}}
	for _, x := range h {
		c.model.beginTxn()
		if err := c.replay(x); err != nil {
			return fmt.Errorf("txn %v of session %v, xid %d: %w", x.Zxid, x.Session, x.Cxid, err)
		}
	}
	for _, s := range w.sessions {
		if err := c.checkSession(s); err != nil {
			return fmt.Errorf("session %v of %s: %w", s.id, s.connections[0].client.name, err)
		}
	}
	for i := range replicas {
		if err := c.checkReplica(&replicas[i]); err != nil {
			return err
		}
	}
	w.reached["committed txns"] += len(h)
	w.reached["txns that were logged and never committed"] += len(w.logged) - len(h)
	return nil
}

func (c *checker) replay(x *loggedTxn) error {
	switch {
	case x.Type == jute.OpCreateSession:
		return c.beginSession(x)
	case x.Cxid <= txn.UnknownResumer:
		return c.replayResume(x)
	case x.Type == jute.OpError && x.Cxid == 0 && c.world.scenario.upgradeSessions:
		// An observer master refuses the upgrade of a local session that has tried to move, as it would any write.
		_, err := c.writerOf(x)
		if err == nil && outcomeOf(x) != jute.SessionMoved {
			err = fmt.Errorf("%w: an upgrade ends in %v", errWrongTxn, outcomeOf(x))
		}
		return err
	case x.Type == jute.OpDeleteContainer:
		return c.reapContainer(x)
	case x.Type == jute.OpCloseSession && x.Cxid == 0:
		c.world.count("session expired")
		err := c.checkNotEarly(x)
		c.endSession(x)
		return err
	}
	r := c.requestOf(x)
	switch {
	case r == nil:
		return fmt.Errorf("%w: no client asked for it", errWrongTxn)
	case r.position != 0:
		return fmt.Errorf("%w: its request has run already, as %v", errWrongTxn, c.history[r.position-1].Zxid)
	case x.Zxid <= r.floor:
		return fmt.Errorf("%w: a client had seen %v before its request was sent", errStale, r.floor)
	}
	r.position = c.model.position
	return c.replayRequest(r, x)
}

// requestOf returns nil if no write fits x. A client may have used the xid on several connections. Only the newest of
// them may still take effect, but any may be refused.
func (c *checker) requestOf(x *loggedTxn) *request {
	s := c.world.sessionByID[x.Session]
	if s == nil {
		return nil
	}
	var newest, unexplained *request
	for _, r := range s.requests[x.Cxid] {
		switch {
		case !r.isWrite(), r.sentAt > x.loggedAt:
			continue
		case r.reply != nil && r.reply.Zxid == x.Zxid && r.reply.Outcome() == jute.SessionExpired:
			return r
		case r.reply == nil && r.position == 0 && r.kind != jute.OpCloseSession && unexplained == nil:
			unexplained = r
		}
		newest = r
	}
	if outcome := outcomeOf(x); unexplained != nil && (outcome == jute.SessionMoved || outcome == jute.SessionExpired) {
		if newest != unexplained {
			c.world.count("write refused after its xid was used again")
		}
		return unexplained
	}
	return newest
}

func (c *checker) replayResume(x *loggedTxn) error {
	life := c.lifetimes[x.Session]
	switch isLive := life != nil && life.ended == 0; {
	case x.IsResume() && isLive:
		c.world.count("resume logged")
	case x.IsResume() || outcomeOf(x) != jute.SessionExpired:
		return fmt.Errorf("%w: a resume ends in %v", errWrongTxn, outcomeOf(x))
	case isLive:
		return c.checkNotEarly(x)
	}
	return nil
}

func (c *checker) replayRequest(r *request, x *loggedTxn) error {
	if r.kind == jute.OpCloseSession {
		c.world.count("session closed by its client")
		c.endSession(x)
		r.expected.Op = r.kind
		return nil
	}
	by, err := c.writerOf(x)
	if err != nil {
		return err
	}
	r.wasRefused = by.refusal != jute.OK
	if r.kind == jute.OpReconfig && !r.wasRefused {
		return c.replayReconfig(r, x)
	}
	r.expected = c.model.write(&r.operation, by)
	if want := r.expected.Outcome(); outcomeOf(x) != want {
		return fmt.Errorf("%w: %v ends in %v, and should end in %v", errWrongTxn, r.operation, outcomeOf(x), want)
	}
	return nil
}

// writerOf takes the leader's word that a live session has moved or expired, if it can have.
func (c *checker) writerOf(x *loggedTxn) (*writer, error) {
	by := &writer{Header: x.Header}
	switch life, outcome := c.lifetimes[x.Session], outcomeOf(x); {
	case life == nil && !c.world.scenario.localSessions:
		return nil, fmt.Errorf("%w: its session has never begun", errSession)
	case outcome == jute.SessionMoved && len(c.world.sessionByID[x.Session].connections) == 1:
		return nil, fmt.Errorf("%w: it is said to have moved, and has had one connection", errSession)
	case outcome == jute.SessionMoved:
		c.world.count("write refused as its session had moved")
		by.refusal = outcome
	case life == nil:
		c.world.count("write by a local session")
		by.isLocal = true
	case life.ended != 0:
		c.world.count("write refused as its session had ended")
		by.refusal = jute.SessionExpired
	case outcome == jute.SessionExpired:
		by.refusal = outcome
		return by, c.checkNotEarly(x)
	}
	return by, nil
}

// replayReconfig does not model the membership. The simulator of package zab checks that.
func (c *checker) replayReconfig(r *request, x *loggedTxn) error {
	r.expected = zktest.Reply{Op: r.kind}
	r.expected.Code = outcomeOf(x)
	switch r.expected.Code {
	case jute.OK:
		c.world.count("reconfig")
		r.expected.Data = x.Ops[0].Data
		if r.reply != nil {
			r.expected.Stat = r.reply.Stat
		}
	case jute.ReconfigInProgress, jute.NewConfigNoQuorum, jute.BadArguments:
	default:
		return fmt.Errorf("%w: %v ends in %v", errWrongTxn, r.operation, r.expected.Code)
	}
	return nil
}

func (c *checker) beginSession(x *loggedTxn) error {
	if c.lifetimes[x.Session] != nil {
		return fmt.Errorf("%w: it begins a second time", errSession)
	}
	if c.world.scenario.localSessions {
		c.world.count("local session upgraded")
	}
	c.lifetimes[x.Session] = &lifetime{began: c.model.position}
	return nil
}

func (c *checker) endSession(x *loggedTxn) {
	for _, path := range c.model.ephemeralsOf(x.Session, c.model.position) {
		c.world.count("ephemeral deleted with its session")
		c.model.remove(path, x.Zxid)
	}
	if life := c.lifetimes[x.Session]; life != nil && life.ended == 0 {
		life.ended = c.model.position
	}
}

func (c *checker) reapContainer(x *loggedTxn) error {
	path := string(x.Ops[0].Path)
	if node := c.model.find(path, c.model.position); node == nil || !node.isContainer || node.stat.NumChildren > 0 || node.creations == 0 {
		return fmt.Errorf("%w: %s is not a container that has been emptied", errWrongTxn, path)
	}
	c.world.count("container reaped")
	c.model.remove(path, x.Zxid)
	return nil
}

// outcomeOf returns the first error in x.
func outcomeOf(x *loggedTxn) jute.Code {
	for _, op := range x.Ops {
		if op.Type == jute.OpError && op.Code != jute.OK {
			return op.Code
		}
	}
	return jute.OK
}

// timeoutOf returns what a createSession grants.
func timeoutOf(x *loggedTxn) time.Duration {
	return time.Duration(x.Ops[0].TimeoutMillis) * time.Millisecond
}
