package pipeline

import (
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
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

func (r *replica) install(received *tree.Tree) error {
	p := r.p
	return r.rewrite(func() error {
		err := p.replaceHistory(received, func(view storage.Snapshot) error {
			if err := p.store.BeginSync(view.Zxid()); err != nil {
				return err
			}
			return p.store.Install(view)
		})
		if err != nil {
			return err
		}
		p.snapshots.maybeAhead = true
		r.writeConfig()
		return nil
	})
}

// replaceHistory makes t the tree once store has made it durable. It needs the log and apply stages idle.
func (p *Pipeline) replaceHistory(t *tree.Tree, store func(storage.Snapshot) error) error {
	p.snapshots.abandon()
	view := t.View()
	defer view.Close()
	if err := store(view); err != nil {
		return err
	}
	p.apply.dropAbove(-1)
	p.replaceTree(t)
	p.snapshots.restartCount()
	p.snapshots.leaderSync = leaderSync{}
	return nil
}
