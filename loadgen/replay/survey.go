package replay

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/tools/datadir"
	"rookery/jute"
	"rookery/loadgen/internal/format"
)

// survey is what a first reading of the log has found.
type survey struct {
	first, last  jute.Zxid
	txns         int64
	span         time.Duration
	peakSessions int
	// guarded is a znode that not everyone may read, if there is one.
	guarded string
}

func takeSurvey(source *datadir.Source, options Options) (survey, error) {
	var s survey
	playback, err := source.Playback(options.From)
	if err != nil {
		return s, err
	}
	model := playback.Tree
	for path, id := range znodes(model) {
		s.noteACL(path, model.ACL(id))
	}
	s.peakSessions = model.NumSessions()
	var clock logClock
	var effects tree.Effects
	err = playback.Txns(func(x *txn.Txn) bool {
		at := clock.advance(x)
		if (options.To != 0 && x.Zxid > options.To) || (options.Span != 0 && at > options.Span) {
			return false
		}
		model.Apply(x, &effects)
		s.first, s.last, s.span = cmp.Or(s.first, x.Zxid), x.Zxid, at
		s.txns++
		s.peakSessions = max(s.peakSessions, model.NumSessions())
		for _, change := range effects.Changes {
			s.noteACL(change.Path, change.ACL)
		}
		for i := range x.Ops {
			if op := &x.Ops[i]; op.Type == jute.OpSetACL && model.Find(op.Path) != 0 {
				s.noteACL(op.Path, model.ACL(model.Find(op.Path)))
			}
		}
		if playback.MayBeFuzzy && !tookFullEffect(x, &effects) { // The snapshot was still being written, so the start is later.
			s.first, s.txns, clock = 0, 0, logClock{}
		}
		return x.Zxid != options.To
	})
	switch {
	case err != nil && s.txns > 0:
		return s, fmt.Errorf("%w; --to %v plays what comes before, and --from what comes after a later snapshot", err, s.last)
	case err == nil && s.txns == 0:
		return s, errors.New("there is no txn to play in that range")
	}
	return s, err
}

func (s *survey) noteACL(path []byte, acl *tree.ACL) {
	if s.guarded == "" && acl.Anyone&jute.PermRead == 0 && !isServersOwn(path) {
		s.guarded = string(path)
	}
}

// tookFullEffect reports whether every create, delete and setData of x changed the tree.
func tookFullEffect(x *txn.Txn, effects *tree.Effects) bool {
	if x.Failed() || x.Type == jute.OpCloseSession {
		return true
	}
	missing := 0
	for i := range x.Ops {
		if kind := x.Ops[i].Type; txn.IsCreate(kind) || isDelete(kind) || kind == jute.OpSetData {
			missing++
		}
	}
	for _, change := range effects.Changes {
		if change.Type != jute.NodeChildrenChanged {
			missing--
		}
	}
	return missing <= 0
}

func (s survey) describe(speed float64) string {
	text := fmt.Sprintf("The log has %s over %v, from %v to %v, with up to %s",
		format.CountOf(s.txns, "txn"), s.span, s.first, s.last, format.CountOf(int64(s.peakSessions), "session"))
	if speed != 0 && speed != 1 {
		text += fmt.Sprintf("; at this speed that takes %v", time.Duration(float64(s.span)/speed).Round(time.Millisecond))
	}
	return text
}

// logClock gives each txn its time since the first. It never goes back, though a leader's clock may.
type logClock struct {
	previousMillis int64
	elapsed        time.Duration
}

func (c *logClock) advance(x *txn.Txn) time.Duration {
	// Txns that are logged out of time by a little must not add up, and a clock that is set back must not stop the replay's own.
	const setBackMillis = 1000
	step := x.Time - c.previousMillis
	if c.previousMillis != 0 && step > 0 {
		c.elapsed += time.Duration(step) * time.Millisecond
	}
	if step > 0 || step < -setBackMillis {
		c.previousMillis = x.Time
	}
	return c.elapsed
}
