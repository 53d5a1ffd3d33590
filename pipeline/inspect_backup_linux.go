package pipeline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"rookery/internal/disk/restore"
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/admin"
	"rookery/internal/monitor/figures"
	"rookery/internal/security/auth"
	"rookery/jute"
)

var errNoQuorum = errors.New("without a quorum the tree may hold txns that were never committed, so it is not saved")

func (i *inspector) OwnsRoot(caller admin.Caller) (bool, error) {
	p := i.p
	who, err := p.authority.LoginTLS(caller.Certificates, []auth.Identity{auth.IPIdentity(caller.Address)})
	if err == nil {
		who, err = p.authority.Login(caller.Scheme, []byte(caller.Credentials), who)
	}
	if err != nil {
		return false, err
	}
	p.lock.RLock()
	acl := slices.Clone(p.tree.ACL(p.tree.Find(nil)).Entries)
	p.lock.RUnlock()
	// A new tree's root is open to all, and that must not open every znode below it.
	acl = slices.DeleteFunc(acl, func(entry jute.ACL) bool { return entry.Scheme == auth.SchemeWorld })
	acl = append(acl, jute.ACL{}) // An empty list would permit everything.
	for need := jute.PermRead; need <= jute.PermAdmin; need <<= 1 {
		if !p.authority.Permits(acl, need, who) {
			return false, nil
		}
	}
	return true, nil
}

// viewInService returns nil out of service, when a sync may yet take txns back.
func (p *Pipeline) viewInService() (*tree.View, figures.Mode) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if t := p.term.Load(); t != nil {
		return p.tree.View(), t.mode
	}
	return nil, ""
}

func (i *inspector) Backup() (admin.Backup, error) {
	view, _ := i.p.viewInService()
	if view == nil {
		return admin.Backup{}, errNotServing
	}
	write := func(to io.Writer) error { return storage.Export(to, view, i.p.trailer()) }
	return admin.Backup{Zxid: view.Zxid(), Write: write, Close: view.Close}, nil
}

func (i *inspector) SaveSnapshot(ctx context.Context) (zxid jute.Zxid, err error) {
	p, err := i.p, errNotServing
	var outcome <-chan error
	i.whileOpen(func() {
		p.apply.do(func() {
			p.snapshots.abandon() // This one is newer.
			switch view, mode := p.viewInService(); mode {
			case "":
			case figures.ReadOnly:
				view.Close()
				err = errNoQuorum
			default:
				zxid, outcome = view.Zxid(), p.snapshots.start(view, atFullSpeed)
			}
		})
	})
	if outcome == nil {
		return 0, err
	}
	select {
	case err = <-outcome:
		return zxid, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (i *inspector) Load(from io.Reader) (_ jute.Zxid, install func() error, err error) {
	var loaded *tree.Tree
	zxid, err := storage.Import(from, func(sections *bufio.Reader) (err error) {
		loaded, err = tree.LoadYielding(i.p.treeOptions(), 0, sections)
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	loaded.Rebase(zxid)
	return loaded.Zxid(), func() error {
		err := errNotServing
		i.whileOpen(func() { err = i.p.restore(loaded) })
		return err
	}, nil
}

// restore is for a standalone server. No connection is held through it, since its client has seen another history.
func (p *Pipeline) restore(restored *tree.Tree) error {
	p.endTerm()
	p.onShards(func(s *shard) {
		for c := range s.sessions() {
			c.conn.Finish(errNotServing)
		}
	})
	defer func() {
		if p.err() == nil {
			p.ServeAlone()
		}
	}()
	return (&replica{p: p}).whileIdle(func() error {
		backedUp := restored.Zxid()
		known, err := p.store.LastEpoch()
		if err != nil {
			return err
		}
		if err := restore.Renew(restored, known, 0, time.Now()); err != nil {
			return err
		}
		if err := p.replaceHistory(restored, p.store.Restore); err != nil {
			p.fail(fmt.Errorf("restoring a snapshot: %w", err))
			return p.err()
		}
		p.logger.Warn("restored a backup and ended every session", "backup", backedUp, "zxid", restored.Zxid())
		return nil
	})
}
