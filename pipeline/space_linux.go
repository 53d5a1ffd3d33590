package pipeline

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

const (
	// A volume is short of space below its margin: a quarter of its size, and at most
	// usualMargin or what marginSnapshots snapshots take, if that is more.
	usualMargin     = 1 << 30
	marginSnapshots = 4
	// leastStep keeps a volume that is all but full from being measured for every write.
	leastStep = 64 << 10
	// lookInterval bounds how long it takes to notice that something else fills a volume.
	lookInterval = time.Second
	// snapshotBytesPerZnode is what a snapshot adds to a znode's path and value.
	snapshotBytesPerZnode = 76
)

// diskRoom is the free space at one moment, set against what the next snapshot needs.
type diskRoom struct {
	snapshots, logs vfs.Space
	snapshotSize    int64
}

func (r diskRoom) margin(of vfs.Space) int64 {
	return min(of.Total/4, max(usualMargin, marginSnapshots*r.snapshotSize))
}

// forLogs is what the log may take.
func (r diskRoom) forLogs() int64 {
	if r.logs.Volume == r.snapshots.Volume {
		return r.logs.Free - r.snapshotSize
	}
	return r.logs.Free
}

// step is how much is logged between two looks at the volume.
func (r diskRoom) step() int64 { return max(leastStep, min(r.margin(r.logs)/16, r.logs.Free/4)) }

func (r diskRoom) logsShort(pending int64) bool { return r.forLogs()-pending < r.margin(r.logs) }

func (r diskRoom) logsMustWait(pending int64) bool { return r.forLogs()-pending < r.margin(r.logs)/4 }

func (r diskRoom) short() bool {
	return r.logsShort(0) || r.snapshots.Free-r.snapshotSize < r.margin(r.snapshots)
}

// spaceKeeper purges old files: at each autopurge.purgeInterval, and when space runs short.
//
// While it is short, snapshots come early and a purge follows each. If the log gains on
// them even so, the log stage waits for a snapshot and a purge, and the writers wait with it.
type spaceKeeper struct {
	p *Pipeline

	// These are the results of the last look. snapshotAfter is the amount of log that makes a snapshot due early.
	short, snapshotWouldStopLog atomic.Bool
	snapshotAfter, step         atomic.Int64
	snapshotFree, logFree       atomic.Int64
	snapshotSize                atomic.Int64

	// These count bytes of log, and belong to the log stage.
	sinceLook, sinceWait int64

	purging sync.Mutex
	// purgeMayHelp is set by each snapshot. A purge reads the kept ones, so none runs in vain.
	purgeMayHelp  atomic.Bool
	purges, waits atomic.Int64
	warning       rate.Sometimes

	wake     signal
	stopping chan struct{}
	running  sync.WaitGroup
}

func newSpaceKeeper(p *Pipeline) *spaceKeeper {
	k := &spaceKeeper{p: p, sinceWait: math.MaxInt64 / 2, warning: rate.Sometimes{Interval: time.Minute}, wake: newSignal(), stopping: make(chan struct{})}
	k.snapshotAfter.Store(math.MaxInt64)
	k.purgeMayHelp.Store(true)
	return k
}

// start purges at once if an interval is set, as Java does.
func (k *spaceKeeper) start() {
	k.estimateSnapshot()
	k.look()
	k.running.Go(func() {
		var due <-chan time.Time
		interval := k.p.config.PurgeInterval
		if interval > 0 {
			due = time.After(0)
		}
		for looks := time.Tick(lookInterval); ; {
			select {
			case <-due:
				k.report(k.p.store.Purge(k.p.config.SnapRetainCount))
				due = time.After(interval)
			case <-looks:
			case <-k.wake:
			case <-k.stopping:
				return
			}
			k.estimateSnapshot()
			k.purgeIfShort()
		}
	})
}

func (k *spaceKeeper) stop() {
	close(k.stopping)
	k.running.Wait()
}

func (k *spaceKeeper) snapshotWritten() {
	k.purgeMayHelp.Store(true)
	k.wake.raise()
}

// estimateSnapshot allows a quarter more for sessions, ACLs and growth.
func (k *spaceKeeper) estimateSnapshot() {
	p := k.p
	p.lock.RLock()
	size := p.tree.Totals().Bytes + snapshotBytesPerZnode*int64(p.tree.Len())
	p.lock.RUnlock()
	size = max(size, p.snapshots.lastSize.Load())
	k.snapshotSize.Store(size + size/4)
}

// look measures the volumes and tells the stages what follows from that.
func (k *spaceKeeper) look() diskRoom {
	r := diskRoom{snapshotSize: k.snapshotSize.Load()}
	r.snapshots, r.logs = k.p.store.Space()
	k.snapshotFree.Store(r.snapshots.Free)
	k.logFree.Store(r.logs.Free)
	k.step.Store(r.step())
	k.short.Store(r.short())
	if k.p.config.NeverPurge {
		return r
	}
	after := int64(math.MaxInt64)
	if r.logsShort(0) {
		after = max(r.margin(r.logs)/8, r.snapshotSize/4)
	}
	k.snapshotAfter.Store(after)
	k.snapshotWouldStopLog.Store(r.forLogs() < 0)
	return r
}

func (k *spaceKeeper) purgeIfShort() {
	k.purging.Lock()
	defer k.purging.Unlock()
	c, r := k.p.config, k.look()
	if !r.short() {
		return
	}
	k.warning.Do(func() {
		message := "disk space is short; taking snapshots early, and purging all but the newest with their logs"
		if c.NeverPurge {
			message = "disk space is short, and autopurge.purgeInterval=0 forbids a purge; the server stops when the disk is full"
		}
		k.p.logger.Warn(message, "dataDirFree", r.snapshots.Free, "dataLogDirFree", r.logs.Free, "snapRetainCount", c.SnapRetainCount)
	})
	if !c.NeverPurge && k.purgeMayHelp.Swap(false) {
		k.purges.Add(1)
		k.report(k.p.store.Purge(c.SnapRetainCount))
		k.look()
	}
}

// report says nothing for a member that waits for its first snapshot.
func (k *spaceKeeper) report(err error) {
	if err != nil && k.p.store.History().Base != replication.NoHistory {
		k.p.logger.Error("cannot purge old snapshots and logs", "error", err)
	}
}

// admit returns how many of the batches the log stage may write now, which is at least one.
func (k *spaceKeeper) admit(batches []*txn.Batch) int {
	count, size := leadingBatches(batches, math.MaxInt64)
	if k.sinceLook+size > k.step.Load() && !k.p.config.NeverPurge {
		k.sinceLook = 0
		k.wake.raise()
		if r := k.look(); r.logsShort(size) {
			k.p.store.Roll() // Only whole files can be purged, and never the newest.
			count, size = leadingBatches(batches, r.step())
			// On a volume that others have filled, a wait frees only what was logged since the last.
			if r.logsMustWait(size) && k.sinceWait+size > r.logs.Free/4 {
				k.sinceWait = 0
				k.makeRoom(size)
			}
		}
	}
	k.sinceLook += size
	k.sinceWait += size
	return count
}

func leadingBatches(batches []*txn.Batch, limit int64) (count int, size int64) {
	for count < len(batches) && (count == 0 || size+int64(batches[count].Size()) <= limit) {
		size += int64(batches[count].Size())
		count++
	}
	return count, size
}

// makeRoom does all that can be done, and returns even if that is too little: the write may yet fit.
func (k *spaceKeeper) makeRoom(pending int64) {
	p := k.p
	k.waits.Add(1)
	enough := func() bool { return !k.look().logsMustWait(pending) }
	k.purgeIfShort()
	// The first snapshot may be one that was under way, and too old.
	for tries := 0; tries < 2 && !enough(); tries++ {
		var finished <-chan struct{}
		p.apply.do(func() { finished = p.snapshots.hurry() })
		<-finished
		k.purgeIfShort()
		if !enough() {
			k.report(p.store.Reclaim())
		}
	}
}

func (k *spaceKeeper) figures() []figures.Figure {
	var short float64
	if k.short.Load() {
		short = 1
	}
	return []figures.Figure{
		{Name: "rookery_data_dir_free_bytes", Value: float64(k.snapshotFree.Load()), Help: "The free space of the volume that holds dataDir."},
		{Name: "rookery_log_dir_free_bytes", Value: float64(k.logFree.Load()), Help: "The free space of the volume that holds dataLogDir."},
		{Name: "rookery_disk_space_short", Value: short, Help: "1 while either volume is short of space."},
		{Name: "rookery_space_purges_total", Kind: figures.Counter, Value: float64(k.purges.Load()), Help: "Purges that were run because space was short."},
		{Name: "rookery_space_waits_total", Kind: figures.Counter, Value: float64(k.waits.Load()), Help: "Times that writes waited for a snapshot and a purge."},
	}
}
