package quorum

import (
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

// host is the Peer as a zab.Host. Every method but Post runs on the state machine's goroutine.
type host struct{ *Peer }

func (h host) SendVote(to membership.ServerID, n wire.Notification) {
	if c := h.electionLink(to); c != nil {
		c.send(n.Append(nil))
	}
}

func (h host) Dial(leader membership.ServerID) replication.LinkID {
	member, _ := h.addressBook.Load().find(leader)
	return h.dialLink(member.QuorumAddr)
}

func (h host) DialMaster(follower membership.ServerID) replication.LinkID {
	member, _ := h.addressBook.Load().find(follower)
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

func (h host) Admit(id replication.LinkID, sequencer replication.Sequencer) {
	if l := h.links[id]; l != nil {
		l.sequencer.Store(&sequencer)
	}
}

func (h host) Post(call func(*zab.Node)) { h.inbox.Push(call) }

func (h host) Uplink(id replication.LinkID) zab.Uplink { return h.links[id].out }

func (h host) Complain(message string, args ...any) { h.warnLimited(message, args...) }

func (h host) Fail(err error) {
	h.options.Logger.Error("left the ensemble", "reason", err.Error())
	h.cancel()
	if h.options.OnFatal != nil {
		go h.options.OnFatal(err)
	}
}
