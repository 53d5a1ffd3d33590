package pipeline

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

const (
	defaultSnapCount = 100_000
	// leastLogPerSnapshot is replayed in a fraction of a second.
	leastLogPerSnapshot = 64 << 20
)

// logVolume is an amount of log.
type logVolume struct {
	txns, bytes int64
}

func (v *logVolume) add(payload []byte) {
	v.txns++
	v.bytes += int64(len(payload))
}

// snapshotter writes snapshots beside the apply stage, one at a time.
type snapshotter struct {
	p     *Pipeline
	space *spaceKeeper

	// These belong to the apply stage.
	sinceLast logVolume
	// share is between a half and one, so that an ensemble's members do not snapshot together.
	share  float64
	cancel context.CancelFunc
	// finished is closed once the last snapshot that was started has ended.
	finished chan struct{}
	// loadedAt is the zxid of the tree when it was last replaced.
	loadedAt jute.Zxid
	leaderSync

	busy     atomic.Bool
	lastSize atomic.Int64
}

func newSnapshotter(p *Pipeline) *snapshotter {
	s := &snapshotter{p: p, space: newSpaceKeeper(p), cancel: func() {}, finished: make(chan struct{})}
	close(s.finished)
	s.restartCount()
	return s
}

func (s *snapshotter) restartCount() { s.sinceLast, s.share = logVolume{}, (1+rand.Float64())/2 }

// due follows snapCount if it is set. Otherwise the log must also have grown by
// about a snapshot's size: counting txns alone would, at this server's speed,
// write snapshots without pause.
func (s *snapshotter) due() bool {
	c := s.p.config
	past := func(amount, limit int64) bool { return float64(amount) > s.share*float64(limit) }
	switch {
	case s.busy.Load(), s.space.snapshotWouldStopLog.Load():
		return false
	case s.sinceLast.bytes > s.space.snapshotAfter.Load():
		return true
	case c.SnapSizeLimitBytes > 0 && past(s.sinceLast.bytes, c.SnapSizeLimitBytes):
		return true
	case c.SnapCount > 0:
		return past(s.sinceLast.txns, int64(c.SnapCount))
	}
	return past(s.sinceLast.txns, defaultSnapCount) && past(s.sinceLast.bytes, max(leastLogPerSnapshot, 2*s.lastSize.Load()))
}

// start takes over view. A failure loses nothing, since the log is whole, so the server carries on.
// The channel tells the outcome to whoever wants it.
func (s *snapshotter) start(view *tree.View, mayRest bool) <-chan error {
	outcome := make(chan error, 1)
	s.restartCount()
	s.busy.Store(true)
	ctx, cancel := context.WithCancel(context.Background())
	finished := make(chan struct{})
	s.cancel, s.finished = cancel, finished
	go func() {
		defer close(finished)
		defer s.busy.Store(false)
		defer cancel()
		defer view.Close()
		s.p.store.Roll()
		began := time.Now()
		size, err := s.p.store.SaveSnapshot(view, s.pace(ctx, mayRest))
		outcome <- err
		if err == nil {
			s.lastSize.Store(size)
			s.space.snapshotWritten()
			s.p.counts.add(&s.p.counts.Snapshots, time.Since(began).Microseconds())
			s.p.logger.Info("wrote a snapshot", "zxid", view.Zxid(), "bytes", size, "took", time.Since(began).Round(time.Millisecond))
		} else if ctx.Err() == nil {
			s.p.counts.snapshotFailed()
			s.p.logger.Error("cannot write a snapshot; the log still holds everything", "zxid", view.Zxid(), "error", err)
		}
	}()
	return outcome
}

const gently, atFullSpeed = true, false

// pace rests for twice as long as each step took, up to 5 ms.
func (s *snapshotter) pace(ctx context.Context, mayRest bool) storage.Pace {
	stepBegan := time.Now()
	return func() error {
		if mayRest && !s.space.short.Load() {
			time.Sleep(min(2*time.Since(stepBegan), 5*time.Millisecond))
		}
		stepBegan = time.Now()
		return ctx.Err()
	}
}

// hurry starts a snapshot for the waiting log stage, unless one is under way or none would help.
func (s *snapshotter) hurry() (finished <-chan struct{}) {
	p := s.p
	p.lock.Lock()
	defer p.lock.Unlock()
	// What a member has loaded may hold txns that were never committed.
	committed := p.config.Ensemble == nil || p.tree.Zxid() != s.loadedAt
	if !s.busy.Load() && s.sinceLast.txns > 0 && committed {
		s.start(p.tree.View(), atFullSpeed)
	}
	return s.finished
}

// abandon ends the snapshot being written, if any.
func (s *snapshotter) abandon() {
	s.cancel()
	<-s.finished
}

// startPurging follows the recovery of the tree.
func (s *snapshotter) startPurging() { s.space.start() }

func (s *snapshotter) stop() {
	s.abandon()
	s.space.stop()
}

func (s *snapshotter) figures() []figures.Figure {
	size := figures.Figure{Name: "rookery_snapshot_bytes", Value: float64(s.lastSize.Load()), Help: "The size of the last snapshot written."}
	return append(s.space.figures(), size)
}
