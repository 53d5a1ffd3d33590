package sim

import (
	"errors"
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const largestPacket = 32 << 20

var (
	errLinkClosed = errors.New("this server has closed the link")
	errRefused    = errors.New("its forwarded requests are early, malformed or too many")
)

// link is one end of a connection on a quorum port. It has a reader and a writer, which move the real bytes.
type link struct {
	peer   *peer
	id     replication.LinkID
	socket *socket
	// cause is set once the link has ended.
	cause error
	// sequencer is set on the accepting end once the learner may serve.
	sequencer replication.Sequencer

	// queue goes out ahead of forwarded.
	queue     []outgoing
	forwarded []byte

	readable, writable *signal
	// These say what the reader and the writer wait for, so that they are not woken in vain.
	awaitsRoom, awaitsWindow bool
	isFinishing              bool
	reportedAt               instant
}

// outgoing is packets, a transfer or the end of the stream.
type outgoing struct {
	packets  []byte
	transfer *zab.Transfer
	isLast   bool
}

func (p *peer) newLink(s *socket, read func(*link) error) *link {
	w := p.world
	w.lastLink++
	l := &link{peer: p, id: w.lastLink, socket: s, readable: p.newSignal(), writable: p.newSignal(), reportedAt: w.now}
	s.onReady = func() {
		if s.isReadable() {
			l.readable.raise()
		}
		if l.awaitsWindow {
			l.writable.raise()
		}
	}
	l.goAndEnd(l.write, func() {})
	l.goAndEnd(func() error { return read(l) }, l.reportClosed)
	return l
}

func (l *link) goAndEnd(run func() error, then func()) {
	p := l.peer
	p.busyLinks++
	p.Go(func() {
		l.end(run())
		then()
		p.busyLinks--
		p.changed.raise()
	})
}

func (p *peer) dial(id membership.ServerID, announce func(*zab.Node, replication.LinkID)) replication.LinkID {
	to := p.world.server(id)
	s := p.server.machine.dial(to.machine, p.world.scenario.linkWindow, func(arrival *socket) bool {
		far := to.listener()
		if far != nil {
			l := far.newLink(arrival, (*link).readLearner)
			far.links[l.id] = l
			far.Post(func(n *zab.Node) { announce(n, l.id) })
		}
		return far != nil
	})
	p.uplink = p.newLink(s, (*link).readLeader)
	p.links[p.uplink.id] = p.uplink
	return p.uplink.id
}

// end keeps the first cause.
func (l *link) end(cause error) {
	if l.cause != nil || l.peer.dead {
		return
	}
	l.cause = cause
	if l.socket.accept != nil {
		l.cause = fmt.Errorf("%w: %w", zab.ErrUnreachable, cause)
	}
	if l.isFinishing {
		l.peer.finishing--
	}
	for _, item := range l.queue {
		if item.transfer != nil && item.transfer.Snapshot != nil {
			item.transfer.Snapshot.Close()
		}
	}
	l.queue = nil
	l.socket.close()
	l.readable.raise()
	l.writable.raise()
}

func (l *link) reportClosed() {
	l.peer.Post(func(n *zab.Node) {
		n.Closed(l.id, l.cause)
		delete(l.peer.links, l.id)
	})
	if l.sequencer != nil {
		l.sequencer.LinkClosed(l.id)
	}
}

func (l *link) reportProgress() {
	if w := l.peer.world; w.now-l.reportedAt >= tick/2 {
		l.reportedAt = w.now
		l.peer.Post(func(n *zab.Node) { n.Progress(l.id) })
	}
}

// Read blocks the reader.
func (l *link) Read(b []byte) (int, error) {
	for {
		n, err := l.socket.read(b)
		if !errors.Is(err, errWouldBlock) {
			if l == l.peer.uplink {
				l.reportProgress()
			}
			return n, err
		}
		l.readable.Wait(scheduler.Never)
	}
}

func (l *link) readLeader() error {
	replica := l.peer.replica
	reader := wire.NewLeaderReader(l, largestPacket, replica.Receive)
	for {
		messages, err := reader.Read()
		l.deliver(messages)
		if err != nil {
			return err
		}
		l.awaitsRoom = true
		for !replica.HasRoom() && l.cause == nil {
			l.peer.world.count("learner paused the leader's link")
			l.readable.Wait(scheduler.Never)
		}
		l.awaitsRoom = false
	}
}

func (l *link) readLearner() error {
	reader := wire.NewLearnerReader(l, largestPacket, func(packets []byte) error {
		if l.sequencer == nil || !l.sequencer.Forwarded(l.id, packets) {
			return errRefused
		}
		return nil
	})
	touch := func(touches []replication.Touch) {
		if l.sequencer != nil {
			l.sequencer.Touch(touches)
		}
	}
	for {
		messages, readErr := reader.Read()
		if len(messages) == 0 {
			l.reportProgress()
		}
		if err := wire.TakeTouches(messages, touch); err != nil {
			return err
		}
		l.deliver(messages)
		if readErr != nil {
			return readErr
		}
	}
}

func (l *link) deliver(borrowed []wire.Message) {
	if len(borrowed) > 0 {
		messages := slices.Clone(borrowed)
		l.peer.Post(func(n *zab.Node) {
			for _, m := range messages {
				n.Receive(l.id, m)
			}
		})
	}
}

func (l *link) send(m wire.Message) {
	if last := len(l.queue) - 1; last < 0 || l.queue[last].packets == nil {
		l.push(outgoing{})
	}
	item := &l.queue[len(l.queue)-1]
	if m.Type == wire.Proposal {
		item.packets = append(item.packets, m.Packets()...)
	} else {
		item.packets = m.Append(item.packets)
	}
}

func (l *link) push(item outgoing) {
	l.queue = append(l.queue, item)
	l.writable.raise()
}

// Forward implements zab.Uplink.
func (l *link) Forward(packets []byte) {
	l.forwarded = append(l.forwarded, packets...)
	l.writable.raise()
}

// Unsent implements zab.Uplink.
func (l *link) Unsent() int64 { return int64(len(l.forwarded)) }

func (l *link) write() (err error) {
	for l.cause == nil && err == nil {
		switch {
		case len(l.queue) > 0:
			item := l.queue[0]
			l.queue = slices.Delete(l.queue, 0, 1)
			err = l.writeItem(item)
		case len(l.forwarded) > 0:
			packets := l.forwarded
			l.forwarded = nil
			err = l.writeAll(packets)
		default:
			l.writable.Wait(scheduler.Never)
		}
	}
	return err
}

func (l *link) writeItem(item outgoing) error {
	switch t := item.transfer; {
	case item.isLast:
		l.socket.closeWrite()
	case t != nil:
		if t.Snapshot != nil {
			defer t.Snapshot.Close()
		}
		if err := t.Write(l, l.peer.replica, largestPacket); err != nil {
			return err
		}
		l.peer.Post(func(n *zab.Node) { n.Transferred(l.id) })
	default:
		return l.writeAll(item.packets)
	}
	return nil
}

// Write sends part of a transfer.
func (l *link) Write(b []byte) (int, error) {
	if err := l.writeAll(b); err != nil {
		return 0, err
	}
	l.reportProgress()
	return len(b), nil
}

func (l *link) writeAll(b []byte) error {
	for {
		n, err := l.socket.write(b)
		b = b[n:]
		if err != nil || len(b) == 0 {
			return err
		}
		l.awaitsWindow = true
		l.writable.Wait(scheduler.Never)
		l.awaitsWindow = false
	}
}
