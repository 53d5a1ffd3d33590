package zab

import (
	"sync/atomic"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

// leaderHandle is the replication.Reconfigurer that the sequence stage gets for one epoch. That stage
// runs on another goroutine than the Node, so each call is posted. The call carries the epoch,
// and the Node ignores it if it no longer leads that epoch when the call arrives.
type leaderHandle struct {
	epoch  jute.Epoch
	post   func(func(*Node))
	roster *atomic.Pointer[replication.Roster]
	// sizes are measured here, so that the Node's goroutine does no work for each txn.
	sizes proposalSizes
}

var _ replication.Reconfigurer = (*leaderHandle)(nil)

func (l *leader) newHandle() *leaderHandle {
	l.proposalSizes = noProposals
	return &leaderHandle{epoch: l.epoch, post: l.Host.Post, roster: &l.roster, sizes: noProposals}
}

func (h *leaderHandle) Roster() replication.Roster { return *h.roster.Load() }

func (h *leaderHandle) Reconfigure(next *membership.Config) {
	h.post(func(n *Node) { n.Reconfigure(h.epoch, next) })
}

func (h *leaderHandle) Propose(batch *txn.Batch) {
	h.sizes.add(batch)
	sizes := h.sizes
	h.post(func(n *Node) {
		n.proposalSizes = sizes
		n.Propose(h.epoch, batch)
	})
}

func (h *leaderHandle) AnswerSync(link replication.LinkID) {
	h.post(func(n *Node) { n.AnswerSync(h.epoch, link) })
}

func (h *leaderHandle) Confirm(last jute.Zxid, confirmed func()) {
	h.post(func(n *Node) { n.Confirm(h.epoch, last, confirmed) })
}

func (h *leaderHandle) AnswerRevalidate(link replication.LinkID, session jute.SessionID, valid bool) {
	h.post(func(n *Node) { n.AnswerRevalidate(h.epoch, link, session, valid) })
}

func (h *leaderHandle) Exhausted() {
	h.post(func(n *Node) { n.Exhausted(h.epoch) })
}
