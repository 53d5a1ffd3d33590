package quorum

import (
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

// host is the Peer as the state machine sees it, on that machine's goroutine.
type host struct{ *Peer }

func (h host) SendVote(to membership.ServerID, n wire.Notification) {
	if c := h.contact(to); c != nil {
		c.send(n.Append(nil))
	}
}

func (h host) Dial(leader membership.ServerID) replication.LinkID {
	member, _ := h.directory.Load().find(leader)
	return h.dialLink(member.QuorumAddr)
}

func (h host) DialMaster(follower membership.ServerID) replication.LinkID {
	member, _ := h.directory.Load().find(follower)
	return h.dialLink(h.masterAddr(member))
}

func (h host) dialLink(addr string) replication.LinkID {
	l := h.newLink()
	h.links[l.id] = l
	h.routines.Go(func() { l.dial(addr) })
	return l.id
}

func (h host) Send(id replication.LinkID, m wire.Message) {
	if l := h.links[id]; l != nil {
		l.send(m)
	} else {
		m.Release()
	}
}

func (h host) Transfer(id replication.LinkID, t zab.Transfer) {
	item := outgoing{transfer: &t}
	if l := h.links[id]; l != nil {
		l.out.push(item)
	} else {
		item.release()
	}
}

func (h host) Close(id replication.LinkID) {
	if l := h.links[id]; l != nil {
		l.cancel(nil)
		l.out.close()
		delete(h.links, id)
	}
}

func (h host) Finish(id replication.LinkID) {
	l := h.links[id]
	if l == nil {
		return
	}
	delete(h.links, id)
	l.out.push(outgoing{last: true})
	// The learner hangs up when it has read to the end. Closing before that could reset the connection and lose the end.
	h.finishing.Go(func() {
		select {
		case <-l.ctx.Done():
		case <-time.After(finishWait):
			l.cancel(nil)
		}
	})
}

func (h host) Report(roster replication.Roster) { h.roster.Store(&roster) }

func (h host) Admit(id replication.LinkID, sequencer replication.Sequencer) {
	if l := h.links[id]; l != nil {
		l.sequencer.Store(&sequencer)
	}
}

func (h host) Leader(epoch jute.Epoch) replication.Leader {
	h.sizes = noProposals
	return &term{Peer: h.Peer, epoch: epoch, proposed: noProposals}
}

func (h host) Uplink(id replication.LinkID) replication.Uplink { return h.links[id].out }

func (h host) Switchboard(id replication.LinkID) zab.Switchboard {
	return newSwitchboard(h.links[id].out)
}

func (h host) Complain(message string, args ...any) { h.complain(message, args...) }

func (h host) Fail(err error) {
	h.options.Logger.Error("left the ensemble because the disk failed", "reason", err.Error())
	h.cancel()
	if h.options.OnFatal != nil {
		go h.options.OnFatal(err)
	}
}

// term is the sequencer's handle on one epoch of leadership.
type term struct {
	*Peer
	epoch jute.Epoch
	// changed is the version of the last membership that it proposed.
	changed  jute.Zxid
	proposed proposalSizes
}

func (t *term) Roster() (replication.Roster, bool) {
	roster := *t.roster.Load()
	return roster, roster.Members.Version < t.changed
}

func (t *term) Reconfigure(next *membership.Config) {
	t.changed = next.Version
	t.inbox.Push(func(n *zab.Node) { n.Reconfigure(t.epoch, next) })
}

func (t *term) Propose(batch *txn.Batch) {
	t.proposed.add(batch)
	sizes := t.proposed
	t.inbox.Push(func(n *zab.Node) {
		t.sizes = sizes
		n.Propose(t.epoch, batch)
	})
}

func (t *term) AnswerSync(link replication.LinkID) {
	t.inbox.Push(func(n *zab.Node) { n.AnswerSync(t.epoch, link) })
}

func (t *term) Confirm(last jute.Zxid, confirmed func()) {
	t.inbox.Push(func(n *zab.Node) { n.Confirm(t.epoch, last, confirmed) })
}

func (t *term) AnswerRevalidate(link replication.LinkID, session jute.SessionID, valid bool) {
	t.inbox.Push(func(n *zab.Node) { n.AnswerRevalidate(t.epoch, link, session, valid) })
}

func (t *term) Exhausted() {
	t.inbox.Push(func(n *zab.Node) { n.Exhausted(t.epoch) })
}
