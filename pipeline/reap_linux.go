package pipeline

import (
	"bytes"
	"time"

	"rookery/internal/config"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// reaper paces the deletion of emptied containers and expired TTL nodes.
type reaper struct {
	timer    *time.Timer
	nextScan time.Time
	// candidates are from the last scan, and at most a minute's worth.
	candidates [][]byte
	// perStep nodes go every pause.
	perStep int
	pause   time.Duration
}

func (r *reaper) start(c *config.Config) {
	const shortestPause = 10 * time.Millisecond
	each := max(time.Minute/time.Duration(c.ContainerMaxPerMinute), 1)
	r.perStep = int((shortestPause + each - 1) / each)
	r.pause = time.Duration(r.perStep) * each
	r.timer = time.NewTimer(c.ContainerCheckInterval)
}

// reap needs the tree's read lock.
func (s *sequencer) reap() {
	r, c := &s.reaper, s.p.config
	if len(r.candidates) == 0 {
		r.nextScan = time.Now().Add(c.ContainerCheckInterval)
		for path, meta := range s.p.tree.Reapable() {
			if len(r.candidates) == c.ContainerMaxPerMinute {
				r.nextScan = time.Now()
				break
			}
			if s.ripe(meta) {
				r.candidates = append(r.candidates, bytes.Clone(path))
			}
		}
	}
	step := min(r.perStep, len(r.candidates))
	for _, path := range r.candidates[:step] {
		// Asked again, since a write may have renewed or replaced the node since the scan.
		draft := s.validator.draft
		if node := draft.Find(path); node != nil && s.ripe(&node.Meta) && !s.exhausted {
			out := s.beginTxn(0, jute.RequestHeader{Op: jute.OpDeleteContainer})
			draft.Delete(s.next, node, draft.Find(tree.Parent(path)))
			op := txn.Op{Type: jute.OpDeleteContainer, Path: path}
			s.endTxn(txn.AppendDigest(op.Append(s.validator.header.Append(out)), draft.Digest()))
		}
	}
	r.candidates = r.candidates[step:]
	if len(r.candidates) > 0 {
		r.timer.Reset(r.pause)
	} else {
		r.candidates = nil
		r.timer.Reset(max(r.pause, time.Until(r.nextScan)))
	}
}

func (s *sequencer) ripe(meta *tree.Meta) bool {
	if meta.Children > 0 {
		return false
	}
	ageMillis := s.nowMillis - meta.Mtime
	if meta.Owner == tree.ContainerOwner {
		neverUsed := s.p.config.ContainerMaxNeverUsed.Milliseconds()
		return meta.Creations != 0 || (neverUsed > 0 && ageMillis > neverUsed)
	}
	ttl := s.p.tree.TTLMillis(meta.Owner)
	return ttl > 0 && ageMillis > ttl
}
