package pipeline

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"rookery/internal/mpsc"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/reactor"
	"rookery/watch"
)

var (
	errSessionEnded     = errors.New("the session was closed or has expired")
	errSessionMoved     = errors.New("the session has moved to another server")
	errHandshakeTimeout = errors.New("no handshake in time")
)

// shard is the pipeline's part of one reactor: its clients, their watches, and
// the stream of outcomes from the apply stage. It is a reactor.Handler.
type shard struct {
	p     *Pipeline
	index int
	loop  *reactor.Loop

	stream      mpsc.Queue[*outcome]
	undelivered atomic.Int64
	// interest counts the watches in the table and on their way to it.
	interest atomic.Int64

	// The rest belongs to the loop.
	// term is nil out of service, and then hold is set if a term came before.
	term        *term
	hold        *hold
	watches     watch.Table[*client]
	watchMemory watchMemory
	// starved is nil until the term has needed it.
	starved *starved
	// tight means that in this turn a large reply may have to wait.
	tight bool
	// submitted means that the term's inbox has jobs that nobody has been woken for.
	submitted bool
	// keepTogether sends all of this turn's reads on with its writes.
	keepTogether bool
	// counted is the part of interest that is no longer on its way.
	counted  int
	outcomes []*outcome
	ahead    lookahead
	counts   shardCounts
}

func (p *Pipeline) newShard(loop *reactor.Loop) reactor.Handler {
	s := &shard{p: p, index: len(p.shards), loop: loop}
	p.shards = append(p.shards, s)
	return s
}

// Open implements reactor.Handler.
func (s *shard) Open(conn *reactor.Conn) reactor.Receiver {
	c := &client{shard: s, conn: conn, who: []auth.Identity{auth.IPIdentity(conn.RemoteAddr().Addr())}}
	c.watcher.Owner, c.counts.established = c, monotonicNow()
	if conn.IsProbe() {
		conn.CloseAfter(reactor.ProbeTime, reactor.ErrNoDescriptor)
	} else {
		conn.CloseAfter(s.p.config.Limits.HandshakeTimeout, errHandshakeTimeout)
	}
	if who, err := s.p.authority.LoginTLS(conn.PeerCertificates(), c.who); err != nil {
		conn.Close(fmt.Errorf("%w: %w", errLoginFailed, err))
	} else {
		c.identify(who)
	}
	return c
}

// sessions yields the clients that have joined a term or wait for one.
func (s *shard) sessions() iter.Seq[*client] {
	return func(yield func(*client) bool) {
		for receiver := range s.loop.Receivers() {
			if c := receiver.(*client); (c.term != nil || c.wait == forTerm) && !yield(c) {
				return
			}
		}
	}
}

// Woken implements reactor.Handler.
func (s *shard) Woken() {
	s.passOnJobs()
	s.p.apply.standIn(s)
	s.catchUp(s.loop.FlushIfLarge)
	s.publish()
	s.serveWaiters()
}

// lockTree takes the read lock and delivers every outcome up to the tree's state.
// The bulk is delivered before, where it may be sent as it goes.
func (s *shard) lockTree() {
	s.catchUp(s.loop.FlushIfLarge)
	s.p.lock.RLock()
	s.catchUp(func() {})
}

func (s *shard) unlockTree() {
	s.publish()
	s.p.lock.RUnlock()
}

// publish brings the shared counters up to date. A new watch must be counted before the tree is unlocked.
func (s *shard) publish() {
	if change := s.watches.Len() - s.counted; change != 0 {
		s.interest.Add(int64(change))
		s.counted += change
	}
	if bytes := s.ownWatchBytes(); bytes != s.watchMemory.published.Load() {
		s.watchMemory.published.Store(bytes)
	}
}

func (s *shard) catchUp(spill func()) {
	if s.stream.Empty() {
		return
	}
	s.outcomes = s.stream.Drain(s.outcomes)
	for _, o := range s.outcomes {
		fired := 0
		deliveries := o.deliveries[s.index]
		for i := range deliveries {
			d := &deliveries[i]
			s.fire(o, o.changes[fired:d.changesBefore], spill)
			fired = d.changesBefore
			s.deliver(o, d)
		}
		s.fire(o, o.changes[fired:], spill)
		weight := o.weight()
		o.release()
		if s.undelivered.Add(-weight)+weight > maxUndelivered {
			s.p.apply.delivered.raise()
		}
		spill()
	}
	clear(s.outcomes)
}

func (s *shard) fire(o *outcome, changes []change, spill func()) {
	if s.hold != nil {
		s.withhold(o, changes)
		return
	}
	for i := 0; i < len(changes) && s.watches.Len() > 0; i++ {
		change := &changes[i]
		path := o.at(change.path)
		s.watches.Fire(change.event, path, func(c *client) {
			if c.conn.IsOpen() && s.p.permits(change.acl, jute.PermRead, c.who) {
				out := appendNotification(c.conn.Buffer(), change.zxid, change.event, path)
				c.countSent(1, len(out)-len(c.conn.Buffer()))
				c.conn.Queue(out)
				spill()
			}
		})
	}
}

func (s *shard) deliver(o *outcome, d *delivery) {
	c := d.client
	switch d.action {
	case sendReplies:
		c.conn.Queue(append(c.conn.Buffer(), o.at(d.bytes)...))
		c.countSent(int64(d.replies), len(o.at(d.bytes)))
	case armWatch:
		s.counted++
		c.arm(o.at(d.bytes), d.kind)
	case handshakeAccepted:
		c.accept()
	case handshakeRefused:
		c.refuse()
	case sessionEnded:
		if c.phase != opening { // A handshake in flight is about to be refused, which tells the client more.
			c.conn.Finish(errSessionEnded)
		}
	case sessionMoved:
		c.conn.Finish(errSessionMoved)
	}
	if d.finished != nil {
		c.finished(d.finished)
	}
}
