package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/shared"
)

// The stages read no clock, so the driver notes when each batch of txns passes from one to the next.

func (p *Pipeline) noteAppended(batch *txn.Batch) {
	clock := p.options.Scheduler
	now := clock.Now()
	p.state.Timeline.Append(batch, p.Mode(), now, clock.WallClock())
	p.state.Namespaces.CountWrites(batch, now)
}

func (p *Pipeline) noteDurable(zxid jute.Zxid) {
	last := shared.Durable
	if p.replica == nil {
		last = shared.Committed
	}
	p.state.Timeline.Reach(shared.Durable, last, zxid, p.options.Scheduler.Now())
}

func (p *Pipeline) noteCommitted(zxid jute.Zxid) {
	p.state.Timeline.Reach(shared.Committed, shared.Committed, zxid, p.options.Scheduler.Now())
}

// noteApplied covers the earlier points too, which a batch skips when a sync replaces the tree.
func (p *Pipeline) noteApplied() {
	p.state.Timeline.Reach(shared.Durable, shared.Applied, p.state.Watermarks.Applied.Get(), p.options.Scheduler.Now())
}
