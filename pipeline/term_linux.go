package pipeline

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/jute"
)

var (
	errNotServing = errors.New("the server is not serving: it has no quorum, or is stopping")
	errResumed    = errors.New("the session was resumed on another connection")
)

// term is one stretch of service in one role. Sessions and idle connections
// outlive it; requests in flight do not.
type term struct {
	p    *Pipeline
	mode figures.Mode
	// epochStart names no txn, but Java's leaders show it to clients until the epoch's first write.
	epochStart jute.Zxid
	// refusesClients is leaderServes=no.
	refusesClients bool

	credits              *mpsc.Credits
	creditLine, roomLine line
	// inbox feeds the sequence stage on a leader, and the forwarder on a learner.
	inbox *mpsc.Inbox[intake]
	// sequencer is nil unless this server orders the writes.
	sequencer *sequencer
	ending    atomic.Bool
	stopping  chan struct{}
	// retiring asks a leader to finish what it has, and to close the channel that it is given.
	retiring chan chan struct{}
	stage    sync.WaitGroup

	mu       sync.Mutex
	attached map[jute.SessionID]*client
}

// intake is one item of a term's inbox. One field is set.
type intake struct {
	job       *job
	forwarded *forwarded
	touches   []replication.Touch
}

func (p *Pipeline) newTerm(mode figures.Mode, epoch jute.Epoch) *term {
	p.lock.RLock()
	defer p.lock.RUnlock()
	for id := range p.tree.Sessions() {
		p.ids.Avoid(id)
	}
	t := &term{
		p: p, mode: mode, epochStart: jute.NewZxid(epoch, 0),
		credits: mpsc.NewCredits(mpsc.Cost{Items: int64(p.config.Limits.MaxRequestsInFlightInAll), Bytes: int64(p.budget.queueLimit(serverBytesInFlight))}),
		inbox:   mpsc.NewInbox[intake](), stopping: make(chan struct{}), retiring: make(chan chan struct{}),
		attached: map[jute.SessionID]*client{},
	}
	t.creditLine.available, t.roomLine.available = t.credits.Available, p.reactors.HasRoom
	return t
}

func (t *term) begin(stage func()) {
	p := t.p
	t.stage.Go(stage)
	p.term.Store(t)
	// Two rounds, so that every held connection is attached before any session can be resumed elsewhere.
	p.onShards(func(s *shard) { s.adoptHeld(t) })
	p.onShards(func(s *shard) { s.startServing(t) })
	p.served.Do(func() { close(p.serving) })
	p.logger.Info("serving clients", "mode", t.mode, "address", p.Addr().String())
}

// endTerm stops the stages from front to back, so that nothing of the term is left in any queue.
func (p *Pipeline) endTerm() {
	t := p.term.Load()
	if t == nil || t.ending.Swap(true) {
		return
	}
	p.onShards((*shard).stopServing)
	// Only now, so that a server that reports itself out of service answers no more reads.
	p.term.Store(nil)
	close(t.stopping)
	t.stage.Wait()
	p.apply.do(p.apply.dropRequests)
	p.logger.Info("stopped serving clients", "mode", t.mode)
}

// onShards runs task on every reactor and waits for it.
func (p *Pipeline) onShards(task func(*shard)) {
	var running sync.WaitGroup
	running.Add(len(p.shards))
	for _, s := range p.shards {
		s.loop.Post(func() {
			defer running.Done()
			task(s)
		})
	}
	running.Wait()
}

func (t *term) ended() bool {
	select {
	case <-t.stopping:
		return true
	default:
		return false
	}
}

// attach makes c its session's connection, and closes the one before. Requests
// of the old one that have not been sequenced are dropped, so none can take
// effect behind the back of a client that has resumed and looked.
func (t *term) attach(c *client) {
	t.mu.Lock()
	old := t.attached[c.session]
	t.attached[c.session] = c
	t.mu.Unlock()
	if old != nil {
		old.superseded.Store(true)
		old.shard.loop.Post(func() { old.conn.Close(errResumed) })
	}
}

// detach follows the close of c, once it has nothing in flight for attach to drop.
func (t *term) detach(c *client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attached[c.session] == c {
		delete(t.attached, c.session)
	}
}

func (t *term) clientOf(session jute.SessionID) *client {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.attached[session]
}

// disconnect closes the connection of a session that has ended. Any goroutine may call it.
func (t *term) disconnect(session jute.SessionID) {
	if c := t.clientOf(session); c != nil {
		c.shard.loop.Post(func() { c.conn.Finish(errSessionEnded) })
	}
}

// returnCredits may be called from any goroutine.
func (t *term) returnCredits(cost mpsc.Cost) {
	t.credits.Return(cost)
	t.creditLine.wake()
}

var processStart = time.Now()

func monotonicNow() time.Duration { return time.Since(processStart) }

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
