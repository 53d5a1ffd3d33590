package pipeline

import (
	"bufio"
	"io"
	"slices"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// OwnsRoot reports whether the ACL of / gives every permission to the identities that login returns. What it gives
// to anyone at all does not count: a new tree's root is open, and that must not open every znode below it.
func (p *Pipeline) OwnsRoot(login func(*auth.Authority) ([]auth.Identity, error)) (bool, error) {
	who, err := login(p.state.Authority)
	if err != nil {
		return false, err
	}
	contents := p.state.Tree.Read()
	acl := slices.Clone(contents.ACL(contents.Find(nil)).Entries)
	p.state.Tree.EndRead()

	acl = slices.DeleteFunc(acl, func(entry jute.ACL) bool { return entry.Scheme == auth.SchemeWorld })
	acl = append(acl, jute.ACL{}) // An empty list would permit everything.
	for need := jute.PermRead; need <= jute.PermAdmin; need <<= 1 {
		if !p.state.Authority.Permits(acl, need, who) {
			return false, nil
		}
	}
	return true, nil
}

// Backup returns the tree as it is now, which the caller must close. It fails out of service, when a sync may yet take txns back.
func (p *Pipeline) Backup() (*tree.View, error) {
	view := p.state.Tree.View(func(*shared.Contents) bool { return p.state.Service.Load() != nil })
	if view == nil {
		return nil, message.ErrNotServing
	}
	return view, nil
}

// SizedBackup is Backup with the size of its Export. A view is written only once, so a second one of the same zxid is measured.
func (p *Pipeline) SizedBackup() (view *tree.View, size int64, err error) {
	var twin *tree.View
	view = p.state.Tree.View(func(c *shared.Contents) bool {
		if p.state.Service.Load() != nil {
			twin = c.View()
		}
		return twin != nil
	})
	if view == nil {
		return nil, 0, message.ErrNotServing
	}
	defer twin.Close()
	if err := p.Export((*byteCounter)(&size), twin); err != nil {
		view.Close()
		return nil, 0, err
	}
	return view, size, nil
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// Export writes a Backup as a snapshot file.
func (p *Pipeline) Export(to io.Writer, backup *tree.View) error {
	return storage.Export(to, backup, p.trailer())
}

// SaveSnapshot has a snapshot written in the data directory. It does not wait. If Stop has not
// yet been called, done is told the outcome once; it must not block.
func (p *Pipeline) SaveSnapshot(done func(jute.Zxid, error)) {
	asked := message.SaveSnapshot{Zxid: new(jute.Zxid), Call: new(message.Call)}
	asked.Call.Done = func() { done(*asked.Zxid, asked.Call.Err) }
	p.tellSnapshot(asked)
}

// Import reads a snapshot file, and changes nothing.
func (p *Pipeline) Import(from io.Reader) (backup *tree.Tree, err error) {
	zxid, err := storage.Import(from, func(sections *bufio.Reader) (err error) {
		backup, err = tree.LoadYielding(p.treeOptions(), 0, sections)
		return err
	})
	if err != nil {
		return nil, err
	}
	backup.Rebase(zxid)
	return backup, nil
}

// Restore durably puts a backup in the place of a standalone server's tree and history. Every session ends.
func (p *Pipeline) Restore(backup *tree.Tree) error {
	return p.changeHistory(message.Restore{Tree: backup, Date: p.options.Scheduler.WallClock()})
}
