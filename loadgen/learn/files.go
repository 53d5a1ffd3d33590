package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/tools/datadir"
	"rookery/jute"
	"rookery/loadgen/operation"
)

// Files names a stretch of a server's data files, Java's or Rookery's.
type Files struct {
	DataDir, LogDir string
	// From defaults to the first txn after the oldest snapshot, and To to the last. Span, if set, ends it sooner by the log's clock.
	From, To jute.Zxid
	Span     time.Duration
}

// FromFiles learns the writes in a stretch of the log, and the tree at its end. Reads and watches leave no trace there.
func FromFiles(ctx context.Context, files Files) (*Lesson, error) {
	source, err := datadir.Open(ctx, datadir.Options{Path: files.DataDir, LogDir: files.LogDir})
	if err != nil {
		return nil, err
	}
	// The classes depend on the tree at the end, so the txns are counted in a second reading.
	o := newObservation()
	end, err := files.play(source, func(*txn.Txn, *tree.Effects) {})
	if err != nil {
		return nil, err
	}
	o.sessions = end.NumSessions()
	if err := o.survey("/", listTree(end)); err != nil {
		return nil, err
	}
	var first, last txn.Header
	var changes []change
	writers := map[jute.SessionID]bool{}
	_, err = files.play(source, func(x *txn.Txn, effects *tree.Effects) {
		first, last = cmp.Or(first, x.Header), x.Header
		changes = o.noteLogged(changes[:0], x, effects)
		if len(changes) > 0 && len(writers) < maxKeys {
			writers[x.Session] = true
		}
	})
	if err != nil {
		return nil, err
	}
	o.seconds, o.writers = float64(last.Time-first.Time)/1e3, len(writers)
	if o.seconds <= 0 {
		return nil, errors.New("that stretch of the log has too few txns to show a rate")
	}
	o.origin = fmt.Sprintf("the txns from %v to %v", first.Zxid, last.Zxid)
	o.notes = append(o.notes, "A log holds no reads and no watches. Add them, or learn from the running servers.")
	return &Lesson{o}, nil
}

func (f Files) play(source *datadir.Source, visit func(*txn.Txn, *tree.Effects)) (*tree.Tree, error) {
	playback, err := source.Playback(f.From)
	if err != nil {
		return nil, err
	}
	var effects tree.Effects
	var began int64
	return playback.Tree, playback.Txns(func(x *txn.Txn) bool {
		began = cmp.Or(began, x.Time)
		if (f.To != 0 && x.Zxid > f.To) || (f.Span > 0 && x.Time-began > f.Span.Milliseconds()) {
			return false
		}
		playback.Tree.Apply(x, &effects)
		visit(x, &effects)
		return true
	})
}

func listTree(t *tree.Tree) lister {
	return func(znodes []string, visit func(string, jute.Stat, []string)) error {
		for _, znode := range znodes {
			var stat jute.Stat
			id := t.Find([]byte(znode))
			t.Stat(id, &stat)
			d := jute.NewDecoder(t.AppendChildren(nil, id))
			visit(znode, stat, decodeNames(&d))
		}
		return nil
	}
}

func decodeNames(d *jute.Decoder) []string {
	names := make([]string, d.Count())
	for i := range names {
		names[i] = string(d.Buffer())
	}
	return names
}

// noteLogged counts a txn, and appends its changes to an empty slice.
func (o *observation) noteLogged(changes []change, x *txn.Txn, effects *tree.Effects) []change {
	o.txns++
	switch {
	case x.Failed():
	case x.Type == jute.OpCreateSession:
		o.opened++
	case x.Type == jute.OpCloseSession:
		for _, effect := range effects.Changes {
			if effect.Type == jute.NodeDeleted {
				changes = append(changes, o.noteChange(operation.Delete, string(effect.Path)))
			}
		}
	default:
		for i := range x.Ops {
			if verb, ok := verbOf(x.Ops[i].Type); ok && !isServersOwn(string(x.Ops[i].Path)) {
				changes = append(changes, o.noteLoggedOp(verb, &x.Ops[i]))
			}
		}
	}
	o.noteTxn(changes)
	return changes
}

func verbOf(kind jute.Op) (operation.Verb, bool) {
	switch {
	case txn.IsCreate(kind):
		return operation.Create, true
	case kind == jute.OpDelete, kind == jute.OpDeleteContainer:
		return operation.Delete, true
	case kind == jute.OpSetData:
		return operation.Set, true
	}
	return operation.Check, kind == jute.OpCheck
}

func (o *observation) noteLoggedOp(verb operation.Verb, op *txn.Op) change {
	c := o.noteChange(verb, string(op.Path))
	if verb == operation.Create || verb == operation.Set {
		c.class.written.add(len(op.Data), 1)
		c.class.createsEphemeral = c.class.createsEphemeral || (verb == operation.Create && op.Ephemeral)
	}
	return c
}
