package sequence

import (
	"bytes"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/scheduler"
	"rookery/jute"
)

// ContainerOptions are the znode.container settings, which cover TTL nodes too.
type ContainerOptions struct {
	CheckInterval time.Duration
	// MaxNeverUsed is zero if a container that never had a child stays.
	MaxNeverUsed time.Duration
	MaxPerMinute int
}

// reaper paces the deletion of emptied containers and expired TTL nodes.
type reaper struct {
	due, nextScan scheduler.Instant
	// candidates are from the last scan, and at most a minute's worth.
	candidates [][]byte
	// atOnce nodes go every pause.
	atOnce int
	pause  time.Duration
}

func (r *reaper) start(options ContainerOptions, now scheduler.Instant) {
	const shortestPause = 10 * time.Millisecond
	each := max(time.Minute/time.Duration(options.MaxPerMinute), 1)
	r.atOnce = int((shortestPause + each - 1) / each)
	r.pause = time.Duration(r.atOnce) * each
	r.due = now + options.CheckInterval
}

func (s *Stage) reap() {
	r := &s.reaper
	if len(r.candidates) == 0 {
		s.findCandidates()
	}
	count := min(r.atOnce, len(r.candidates))
	for _, path := range r.candidates[:count] {
		// A write may have renewed or replaced the node since the scan.
		v := &s.validator
		if node := v.pending.Find(path); node != nil && s.mayReap(&node.Meta) && s.takesWrites() {
			out := s.beginTxn(0, jute.RequestHeader{Op: jute.OpDeleteContainer})
			v.pending.Delete(s.next, node, v.pending.Find(tree.Parent(path)))
			op := txn.Op{Type: jute.OpDeleteContainer, Path: path}
			s.endTxn(txn.AppendDigest(op.Append(v.header.Append(out)), v.pending.Digest()))
		}
	}
	r.candidates, r.due = r.candidates[count:], s.now+r.pause
	if len(r.candidates) == 0 {
		r.candidates, r.due = nil, max(r.due, r.nextScan)
	}
}

func (s *Stage) findCandidates() {
	r, options := &s.reaper, s.options.Containers
	r.nextScan = s.now + options.CheckInterval
	for path, meta := range s.validator.tree.Reapable() {
		if len(r.candidates) == options.MaxPerMinute {
			r.nextScan = s.now
			return
		}
		if s.mayReap(meta) {
			r.candidates = append(r.candidates, bytes.Clone(path))
		}
	}
}

func (s *Stage) mayReap(meta *tree.Meta) bool {
	if meta.Children > 0 {
		return false
	}
	ageMillis := s.dateMillis - meta.Mtime
	if meta.Owner == tree.ContainerOwner {
		neverUsed := s.options.Containers.MaxNeverUsed.Milliseconds()
		return meta.Creations != 0 || (neverUsed > 0 && ageMillis > neverUsed)
	}
	ttl := s.validator.tree.TTLMillis(meta.Owner)
	return ttl > 0 && ageMillis > ttl
}
