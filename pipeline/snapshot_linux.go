package pipeline

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"rookery/internal/admin"
	"rookery/internal/storage"
	"rookery/internal/tree"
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

// snapshotter writes snapshots beside the apply stage, one at a time, and purges old files.
type snapshotter struct {
	p *Pipeline

	// These belong to the apply stage.
	sinceLast logVolume
	// share is between a half and one, so that an ensemble's members do not snapshot together.
	share  float64
	cancel context.CancelFunc
	leaderSync

	writing  sync.WaitGroup
	busy     atomic.Bool
	lastSize atomic.Int64

	purging  sync.WaitGroup
	stopping chan struct{}
}

func newSnapshotter(p *Pipeline) *snapshotter {
	s := &snapshotter{p: p, cancel: func() {}, stopping: make(chan struct{})}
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
	case s.busy.Load():
		return false
	case c.SnapSizeLimitBytes > 0 && past(s.sinceLast.bytes, c.SnapSizeLimitBytes):
		return true
	case c.SnapCount > 0:
		return past(s.sinceLast.txns, int64(c.SnapCount))
	}
	return past(s.sinceLast.txns, defaultSnapCount) && past(s.sinceLast.bytes, max(leastLogPerSnapshot, 2*s.lastSize.Load()))
}

// start takes over view. A failure loses nothing, since the log is whole, so the server carries on.
// The channel tells the outcome to whoever wants it.
func (s *snapshotter) start(view *tree.View, pace storage.Pace) <-chan error {
	outcome := make(chan error, 1)
	s.restartCount()
	s.busy.Store(true)
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.writing.Go(func() {
		defer s.busy.Store(false)
		defer cancel()
		defer view.Close()
		s.p.store.Roll()
		began := time.Now()
		size, err := s.p.store.SaveSnapshot(ctx, view, pace)
		if outcome <- err; err == nil {
			s.lastSize.Store(size)
			s.p.counts.add(&s.p.counts.Snapshots, time.Since(began).Microseconds())
			s.p.logger.Info("wrote a snapshot", "zxid", view.Zxid(), "bytes", size, "took", time.Since(began).Round(time.Millisecond))
		} else if ctx.Err() == nil {
			s.p.counts.snapshotFailed()
			s.p.logger.Error("cannot write a snapshot; the log still holds everything", "zxid", view.Zxid(), "error", err)
		}
	})
	return outcome
}

// abandon ends the snapshot being written, if any.
func (s *snapshotter) abandon() {
	s.cancel()
	s.writing.Wait()
}

// startPurging purges at once and then at each interval, as Java does.
func (s *snapshotter) startPurging() {
	interval := s.p.config.PurgeInterval
	if interval <= 0 {
		return
	}
	s.purging.Go(func() {
		for {
			if err := s.p.store.Purge(s.p.config.SnapRetainCount); err != nil {
				s.p.logger.Error("cannot purge old snapshots and logs", "error", err)
			}
			select {
			case <-time.After(interval):
			case <-s.stopping:
				return
			}
		}
	})
}

func (s *snapshotter) stop() {
	s.abandon()
	close(s.stopping)
	s.purging.Wait()
}

func (s *snapshotter) figures() []admin.Figure {
	return []admin.Figure{{Name: "rookery_snapshot_bytes", Value: float64(s.lastSize.Load()), Help: "The size of the last snapshot written."}}
}
