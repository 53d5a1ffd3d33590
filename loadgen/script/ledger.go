package script

import (
	"context"
	"fmt"
	"sync/atomic"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
	"rookery/loadgen/wire"
)

// ledger counts a mix's writes to a tree. A znode's Stat counts those that took effect,
// so afterwards the two show a write that was lost or doubled. All threads share it.
type ledger struct {
	sets []account // By key.
	// These are by the directory that sessions create in.
	creates, deletes []account
	// fleeting counts the creates there of znodes that a server may remove by itself.
	fleeting []atomic.Int64
}

// account bounds how many writes took effect: at least the acknowledged, and at most those sent and not refused.
type account struct{ acknowledged, possible atomic.Int64 }

// KeepLedger makes mixes count their writes for Audit. Call it before the load is opened.
func (t *Tree) KeepLedger(scratchDirs int) {
	if t.ledger != nil {
		return
	}
	dirs := scratchDirs
	if t.Shared {
		dirs = t.parents()
	}
	t.ledger = &ledger{sets: make([]account, t.Znodes), creates: make([]account, dirs), deletes: make([]account, dirs), fleeting: make([]atomic.Int64, dirs)}
}

func (t *Tree) dirOf(s *engine.Session, w *write) int {
	if t.Shared {
		return int(t.parentOf(w.key))
	}
	return s.Index
}

func (l *ledger) accountOf(t *Tree, s *engine.Session, w *write) *account {
	switch {
	case w.verb.Sets():
		return &l.sets[w.key]
	case w.verb.Creates():
		return &l.creates[t.dirOf(s, w)]
	case w.verb == operation.Delete:
		return &l.deletes[t.dirOf(s, w)]
	}
	return nil
}

func (l *ledger) sent(t *Tree, s *engine.Session, w *write) {
	if a := l.accountOf(t, s, w); a != nil {
		a.possible.Add(1)
	}
	if w.verb.Ephemeral() || w.verb == operation.CreateTTL {
		l.fleeting[t.dirOf(s, w)].Add(1)
	}
}

// answered trusts only the refusals that come from checking a write. After any other, such as SessionMoved, it may still have happened.
func (l *ledger) answered(t *Tree, s *engine.Session, w *write, code jute.Code) {
	switch a := l.accountOf(t, s, w); {
	case a == nil:
	case code == jute.OK:
		a.acknowledged.Add(1)
	case code == jute.BadVersion, code == jute.RuntimeInconsistency, code == jute.NoNode:
		a.possible.Add(-1)
	}
}

// Findings are what a check of acknowledged writes found.
type Findings struct {
	// Acknowledged counts the writes that were checked, and Unanswered those whose outcome the client never learned.
	Acknowledged, Unanswered int64
	// Problems holds the first few.
	Problems []string
}

func (f *Findings) problem(format string, args ...any) {
	const most = 10
	if len(f.Problems) < most {
		f.Problems = append(f.Problems, fmt.Sprintf(format, args...))
	}
}

// settle compares an account with the writes that took effect, of which the server may have made spare by itself.
func (f *Findings) settle(a *account, effects, spare int64, what, path string) {
	acknowledged, possible := a.acknowledged.Load(), a.possible.Load()
	f.Acknowledged += acknowledged
	f.Unanswered += possible - acknowledged
	if effects < acknowledged {
		f.problem("an acknowledged write is lost: %d %s %s were acknowledged, and only %d took effect", acknowledged, what, path, effects)
	} else if effects > possible+spare {
		f.problem("a write was doubled: at most %d %s %s were made, and %d took effect", possible+spare, what, path, effects)
	}
}

// Audit compares the ledger with the tree that client sees, once the load has stopped.
func (t *Tree) Audit(ctx context.Context, client *wire.Client, found *Findings) error {
	l := t.ledger
	if l == nil {
		return nil
	}
	err := statEach(ctx, client, len(l.sets), t.appendKey, found, func(key uint32, path string, stat jute.Stat) {
		found.settle(&l.sets[key], int64(uint32(stat.Version)), 0, "sets of", path)
	})
	if err != nil {
		return err
	}
	appendPath := func(b []byte, dir uint32) []byte { return appendDir(b, t.scratchDir, dir) }
	if t.Shared {
		appendPath = t.appendParent
	}
	return statEach(ctx, client, len(l.creates), appendPath, found, func(dir uint32, path string, stat jute.Stat) {
		// Each create and each delete of a child adds one to cversion.
		creates := (int64(uint32(stat.Cversion)) + int64(stat.NumChildren)) / 2
		deletes := creates - int64(stat.NumChildren)
		if t.Shared {
			creates -= int64(t.childrenOf(dir))
		}
		found.settle(&l.creates[dir], creates, 0, "creates under", path)
		found.settle(&l.deletes[dir], deletes, l.fleeting[dir].Load(), "deletes under", path)
	})
}

func statEach(ctx context.Context, client *wire.Client, count int, appendPath func([]byte, uint32) []byte, found *Findings,
	visit func(i uint32, path string, stat jute.Stat)) error {
	return client.Do(ctx, wire.Batch{
		Op: jute.OpExists, Count: count,
		Append: func(b []byte, i int) []byte { return jute.AppendBool(appendPath(b, uint32(i)), false) },
		Reply: func(i int, code jute.Code, body *jute.Decoder) error {
			switch path := string(appendPath(nil, uint32(i))[4:]); code {
			case jute.OK:
				var stat jute.Stat
				stat.Decode(body)
				visit(uint32(i), path, stat)
			case jute.NoNode:
				found.problem("an acknowledged write is lost: %s was created and is gone", path)
			default:
				return fmt.Errorf("read %q: %v", path, code)
			}
			return nil
		},
	})
}
