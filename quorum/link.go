package quorum

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"rookery/internal/replication"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	// minLeaderPacketLimit is large because a closeSession lists every ephemeral of its session, so jute.maxbuffer does
	// not bound a txn.
	minLeaderPacketLimit = 512 << 20
	// minLearnerPacketLimit leaves room for a Java learner's PING, which has 12 bytes for each of its sessions.
	minLearnerPacketLimit = 32 << 20
	// minQueueLimit is how many bytes may wait to be sent to one learner before it is dropped.
	minQueueLimit = 128 << 20
	// maxBacklog is how many bytes a reader may have waiting for the state machine before it stops reading.
	maxBacklog = 8 << 20
	// messageCost is about what a message takes besides its bytes.
	messageCost = 128
)

var (
	errTooSlow   = errors.New("it is too far behind")
	errNotJoined = errors.New("it sent a request before UPTODATE")
	errRefused   = errors.New("its forwarded requests are malformed or too many")
)

// link is a connection on the quorum port, from either end.
type link struct {
	peer *Peer
	id   replication.LinkID
	// ctx ends the link, with the first failure as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	out     *outbox
	backlog *semaphore.Weighted
	// sequencer is set on the accepting side once the learner may serve.
	sequencer atomic.Pointer[replication.Sequencer]
}

func (p *Peer) newLink() *link {
	l := &link{peer: p, id: replication.LinkID(p.lastLink.Add(1)), out: newOutbox(), backlog: semaphore.NewWeighted(maxBacklog)}
	l.ctx, l.cancel = context.WithCancelCause(p.ctx)
	return l
}

// greetLearner returns the handshake for a port that learners dial. announce tells the state machine of each new link.
func (p *Peer) greetLearner(announce func(*zab.Node, replication.LinkID)) handshake {
	return func(conn *channel) (serve func(), err error) {
		if _, err := conn.in.Peek(1); err != nil {
			return nil, err
		}
		if err := p.checkLogin(conn); err != nil {
			return nil, err
		}
		return func() { p.serveLearner(conn, announce) }, wire.AwaitLearnerInfo(conn.in)
	}
}

func (p *Peer) serveLearner(conn *channel, announce func(*zab.Node, replication.LinkID)) {
	l := p.newLink()
	p.inbox.Push(func(n *zab.Node) {
		p.links[l.id] = l
		announce(n, l.id)
	})
	l.serve(conn, l.readLearner)
	if sequencer := l.sequencer.Load(); sequencer != nil {
		(*sequencer).LinkClosed(l.id)
	}
}

// dial connects to a leader or an observer master. The login has no timeout here, because a Java leader answers only
// once it has loaded its data. The state machine closes the link if that takes longer than initLimit.
func (l *link) dial(addr string) {
	socket, err := l.peer.dialer.DialContext(l.ctx, l.peer.options.Network, addr)
	if err != nil {
		l.fail(fmt.Errorf("%w: %w", zab.ErrUnreachable, err))
		return
	}
	conn := newChannel(socket)
	stop := conn.closeWith(l.ctx)
	err = l.peer.secureDialled(l.ctx, conn, addr)
	if err == nil {
		err = l.peer.logIn(conn, addr)
	}
	stop()
	if err != nil {
		conn.close()
		l.fail(err)
		return
	}
	l.serve(conn, l.readLeader)
}

// serve runs the link's reader and writer, and returns when the link has ended. The state machine hears of the end
// after the last message.
func (l *link) serve(conn *channel, read func(io.Reader) error) {
	l.peer.keepUntil(l.ctx, conn)
	l.peer.routines.Go(func() { l.cancel(newWriter(l, conn.out).run()) })
	l.fail(read(conn.in))
}

func (l *link) fail(cause error) {
	l.cancel(cause)
	l.out.close()
	l.peer.inbox.Push(func(n *zab.Node) {
		n.Closed(l.id, context.Cause(l.ctx))
		delete(l.peer.links, l.id)
	})
}

// send queues a message. If too much is queued already it drops the link, so that a slow learner can neither hold up
// the leader nor fill its memory.
func (l *link) send(m wire.Message) {
	if limit := int64(max(minQueueLimit, 16*l.peer.options.MaxBuffer)); l.out.queued.Load() > limit {
		m.Release()
		l.cancel(fmt.Errorf("%w: over %d MiB are waiting to be sent", errTooSlow, limit>>20))
		return
	}
	l.out.pushMessage(m)
}

func (l *link) readLeader(conn io.Reader) error {
	replica, progress := l.peer.options.Replica, l.newProgress()
	// A snapshot or a huge txn takes a long time to become a message. Each read shows the state machine that the link
	// is alive meanwhile.
	watched := readerFunc(func(b []byte) (int, error) {
		n, err := conn.Read(b)
		progress.report()
		return n, err
	})
	reader := wire.NewLeaderReader(watched, max(minLeaderPacketLimit, 4*l.peer.options.MaxBuffer), replica.Receive)
	for {
		messages, readErr := reader.Read()
		if err := l.deliver(messages); err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
		l.waitForRoom()
	}
}

// waitForRoom stops reading from the leader while the replica is too far behind, or until the link ends.
func (l *link) waitForRoom() {
	for !l.peer.options.Replica.HasRoom() && l.ctx.Err() == nil {
		select {
		case <-l.peer.progressed:
		case <-l.ctx.Done():
		}
	}
	if l.ctx.Err() != nil {
		l.peer.noteProgress() // This reader may have taken a wake-up that was meant for the next link's.
	}
}

func (p *Peer) noteProgress() {
	select {
	case p.progressed <- struct{}{}:
	default:
	}
}

func (l *link) readLearner(conn io.Reader) error {
	reader := wire.NewLearnerReader(conn, max(minLearnerPacketLimit, 2*l.peer.options.MaxBuffer), l.forward)
	progress := l.newProgress()
	for {
		messages, readErr := reader.Read()
		if len(messages) == 0 {
			progress.report()
		}
		if err := wire.TakeTouches(messages, l.touch); err != nil {
			return err
		}
		if err := l.deliver(messages); err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
}

func (l *link) forward(packets []byte) error {
	sequencer := l.sequencer.Load()
	if sequencer == nil {
		return errNotJoined
	}
	if !(*sequencer).Forwarded(l.id, packets) {
		return errRefused
	}
	return nil
}

func (l *link) touch(touches []replication.Touch) {
	if sequencer := l.sequencer.Load(); sequencer != nil {
		(*sequencer).Touch(touches)
	}
}

// deliver hands one read's messages to the state machine as one event.
func (l *link) deliver(borrowed []wire.Message) error {
	if len(borrowed) == 0 {
		return nil
	}
	messages, cost := slices.Clone(borrowed), int64(0)
	for i := range messages {
		cost += costOf(&messages[i])
	}
	cost = min(cost, maxBacklog)
	// What was read before a failure is still delivered if there is room.
	if !l.backlog.TryAcquire(cost) {
		if err := l.backlog.Acquire(l.ctx, cost); err != nil {
			for i := range messages {
				messages[i].Release()
			}
			return err
		}
	}
	l.peer.inbox.Push(func(n *zab.Node) {
		for _, m := range messages {
			n.Receive(l.id, m)
		}
		l.backlog.Release(cost)
	})
	return nil
}

func costOf(m *wire.Message) int64 {
	if m.Batch != nil {
		return int64(messageCost + m.Batch.Weight())
	}
	return int64(messageCost + len(m.Data))
}

// progress tells the state machine, about as often as a heartbeat would, that a link is alive.
type progress struct {
	link *link
	last time.Time
}

func (l *link) newProgress() *progress { return &progress{l, time.Now()} }

func (p *progress) report() {
	if l := p.link; time.Since(p.last) >= min(l.peer.options.Tick/2, l.peer.lease()/zab.BeatsPerLease) {
		p.last = time.Now()
		l.peer.inbox.Push(func(n *zab.Node) { n.Progress(l.id) })
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }
