package pipeline

import (
	"rookery/internal/storage"
	"rookery/internal/tree"
	"rookery/jute"
)

func (r *replica) Truncate(zxid jute.Zxid) error {
	return r.rewrite(func() error {
		p := r.p
		p.snapshots.abandon()
		if err := p.store.Truncate(zxid); err != nil {
			return err
		}
		p.apply.dropAbove(zxid)
		if zxid < p.marks.applied.get() { // Only after a restart, which applies the whole log.
			defer r.writeConfig()
			return p.recoverTree()
		}
		last := max(p.store.History().Last(), p.marks.applied.get())
		p.marks.appended.set(last)
		p.marks.durable.set(last)
		p.marks.committed.set(p.marks.due())
		return nil
	})
}

func (r *replica) install(received *tree.Tree, pace storage.Pace) error {
	p := r.p
	return r.rewrite(func() error {
		p.snapshots.abandon()
		view := received.View()
		defer view.Close()
		if err := p.store.Install(view, pace); err != nil {
			return err
		}
		p.apply.dropAbove(-1)
		p.replaceTree(received)
		p.snapshots.restartCount()
		p.snapshots.syncing, p.snapshots.fuzzy = true, false
		r.writeConfig()
		return nil
	})
}
