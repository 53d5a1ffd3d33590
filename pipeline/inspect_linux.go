package pipeline

import (
	"errors"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rookery/internal/monitor/admin"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/reactor"
	"rookery/watch"
)

// inspectionStep is how many items an inspection takes in one turn of a reactor, or one hold of the tree's lock.
const inspectionStep = 512

// inspector is a Pipeline as an admin.Source, where its methods are described.
type inspector struct {
	p *Pipeline
	// gate is held shared by whatever waits for a reactor or a stage, since those do not answer once stopped.
	gate sync.RWMutex
	open bool
}

// Monitor returns what answers operators' questions.
func (p *Pipeline) Monitor() *admin.Monitor { return p.monitor }

// close waits for the inspections under way.
func (i *inspector) close() {
	i.gate.Lock()
	defer i.gate.Unlock()
	i.open = false
}

func (i *inspector) whileOpen(work func()) {
	i.gate.RLock()
	defer i.gate.RUnlock()
	if i.open {
		work()
	}
}

// on runs task on a reactor and waits for it. The gate must be held.
func on(s *shard, task func()) {
	done := make(chan struct{})
	s.loop.Post(func() {
		defer close(done)
		task()
	})
	<-done
}

// gather visits each reactor's items on that reactor, a step at a time, and returns those that
// pick keeps. The result grows on the calling goroutine, so no turn is longer than another.
func gather[T, R any](i *inspector, items func(*shard) iter.Seq[T], pick func(T) (R, bool)) (all []R) {
	i.whileOpen(func() {
		for _, s := range i.p.shards {
			var next func() (T, bool)
			on(s, func() { next, _ = iter.Pull(items(s)) }) // It runs to its end, so it needs no stop.
			picked := make([]R, 0, inspectionStep)
			for more := true; more; all = append(all, picked...) {
				picked = picked[:0]
				on(s, func() {
					for range inspectionStep {
						var item T
						item, more = next()
						if !more {
							return
						}
						if result, keep := pick(item); keep {
							picked = append(picked, result)
						}
					}
				})
			}
		}
	})
	return all
}

func gatherClients[R any](i *inspector, pick func(*client) (R, bool)) []R {
	return gather(i, func(s *shard) iter.Seq[reactor.Receiver] { return s.loop.Receivers() },
		func(r reactor.Receiver) (R, bool) { return pick(r.(*client)) })
}

func (i *inspector) Mode() figures.Mode {
	if t := i.p.term.Load(); t != nil {
		return t.mode
	}
	return ""
}

func (i *inspector) Ready() bool {
	t := i.p.term.Load()
	return t != nil && t.mode != figures.ReadOnly && !t.refusesClients && i.p.err() == nil
}

func (i *inspector) Ports() (plain, secure int) {
	i.whileOpen(func() { plain, secure = i.p.ports.Ports() })
	return plain, secure
}

func (i *inspector) Status() (status figures.Status) {
	i.whileOpen(func() {
		i.addState(&status)
		i.addReactors(&status)
		i.addStages(&status)
	})
	return status
}

func (i *inspector) addState(status *figures.Status) {
	p := i.p
	var inFlightBytes int64
	if t := p.term.Load(); t != nil {
		inFlight := t.credits.Reserved()
		status.Mode, status.Zxid, status.Outstanding, inFlightBytes = t.mode, t.epochStart, inFlight.Items, inFlight.Bytes
	}
	status.QueueBytes = []figures.Count{{Label: "in_flight", Value: inFlightBytes}, {Label: "unapplied", Value: p.marks.unapplied.Load()}}
	status.Ready, status.Failed, status.DigestMismatches = i.Ready(), p.err() != nil, p.mismatches.Load()
	status.Own = append(p.ownFigures(), p.watchFigures()...)
	if p.audit != nil {
		status.AuditDropped = int64(p.audit.Dropped())
	}
	if p.locals.enabled() {
		p.locals.mu.Lock()
		status.LocalSessions = int64(p.locals.tracker.Len())
		p.locals.mu.Unlock()
	}
	p.lock.RLock()
	defer p.lock.RUnlock()
	totals := p.tree.Totals()
	status.Zxid, status.Nodes, status.GlobalSessions = max(status.Zxid, p.tree.Zxid()), int64(p.tree.Len()), int64(p.tree.NumSessions())
	status.DataBytes, status.Ephemerals = totals.Bytes, totals.Ephemerals
}

func (i *inspector) addReactors(status *figures.Status) {
	var sum shardCounts
	var undelivered int64
	for _, s := range i.p.shards {
		undelivered += s.undelivered.Load()
		on(s, func() {
			status.Merge(&s.counts.Traffic)
			status.Watches += int64(s.watches.Len() + s.watches.Persistent())
			sum.starved += s.counts.starved
			sum.delayed += s.counts.delayed
			sum.refusedWatches += s.counts.refusedWatches
			sum.throttled += s.counts.throttled
			for reason, count := range s.counts.disconnects {
				sum.disconnects[reason] += count
			}
		})
	}
	usage, ports := i.p.reactors.Usage(), i.p.ports.Usage()
	status.Connections, status.Refused = int64(i.p.reactors.Conns()), usage.Refused+ports.RefusedDescriptors
	status.FailedHandshakes, status.WaitingHandshakes = ports.FailedHandshakes, ports.WaitingHandshakes
	status.QueueBytes = append(status.QueueBytes, []figures.Count{
		{Label: "undelivered", Value: undelivered}, {Label: "unsent", Value: usage.UnsentBytes}, {Label: "unfinished", Value: usage.UnfinishedBytes},
	}...)
	status.LimitsReached = []figures.Count{
		{Label: "connections", Value: usage.Refused}, {Label: "descriptors", Value: ports.RefusedDescriptors},
		{Label: "server_in_flight", Value: sum.starved}, {Label: "connection_in_flight", Value: sum.throttled},
		{Label: "server_unsent", Value: sum.delayed}, {Label: "watches", Value: sum.refusedWatches},
	}
	for index, reason := range disconnectReasons {
		count := figures.Count{Label: reason.name, Value: sum.disconnects[index]}
		status.Disconnects = append(status.Disconnects, count)
		if reason.isLimit {
			status.LimitsReached = append(status.LimitsReached, count)
		}
	}
	status.Disconnects = append(status.Disconnects, figures.Count{Label: "other", Value: sum.disconnects[len(disconnectReasons)]})
}

func (i *inspector) addStages(status *figures.Status) {
	m, counts := &i.p.marks, &i.p.counts
	applied, committed, durable, appended := m.applied.get(), m.committed.get(), m.durable.get(), m.appended.get()
	status.QueuedTxns = []figures.Count{
		{Label: "log", Value: txnsBetween(durable, appended)},
		{Label: "commit", Value: txnsBetween(committed, durable)},
		{Label: "apply", Value: txnsBetween(applied, min(committed, durable))},
	}
	status.Expired = counts.expired.Load()
	counts.mu.Lock()
	defer counts.mu.Unlock()
	status.Stages = counts.Stages
}

// txnsBetween leaves out those of earlier epochs, whose number the zxids do not show.
func txnsBetween(after, through jute.Zxid) int64 {
	return max(int64(through-max(after, jute.NewZxid(through.Epoch(), 0))), 0)
}

func (*inspector) Descriptors() (open, limit int64) {
	open, limit = -1, -1
	var allowed unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &allowed) == nil {
		limit = int64(allowed.Cur)
	}
	dir, err := os.Open("/proc/self/fd")
	if errors.Is(err, unix.EMFILE) {
		return limit, limit
	} else if err != nil {
		return open, limit
	}
	defer dir.Close()
	if info, err := dir.Stat(); err == nil && info.Size() > 0 { // From Linux 6.2, with no need to list them.
		open = info.Size()
	} else if names, err := dir.Readdirnames(0); err == nil {
		open = int64(len(names))
	}
	return open, limit
}

type pause uint8

const (
	byOwnRequests pause = iota
	byServerLoad
	byElection
	byUnreadOutput
	byUnfinishedInput
)

func (c *client) pause() (_ pause, paused bool) {
	switch {
	case !c.conn.IsOpen():
		return 0, false
	case c.wait == forCredit, c.wait == forRoom:
		return byServerLoad, true
	case c.wait == forTerm:
		return byElection, true
	case c.wait != notWaiting:
		return byOwnRequests, true
	case c.conn.IsPaused():
		return byUnfinishedInput, true
	}
	return byUnreadOutput, c.conn.Room() <= 0
}

func (i *inspector) Pauses() []figures.Count {
	counts := []figures.Count{
		byOwnRequests: {Label: "own_requests"}, byServerLoad: {Label: "server_load"}, byElection: {Label: "election"},
		byUnreadOutput: {Label: "unread_output"}, byUnfinishedInput: {Label: "unfinished_input"},
	}
	for _, reason := range gatherClients(i, (*client).pause) {
		counts[reason].Value++
	}
	return counts
}

func (i *inspector) Connections() []figures.Connection {
	all := gatherClients(i, func(c *client) (figures.Connection, bool) {
		_, paused := c.pause()
		own := &c.counts
		return figures.Connection{
			Remote: c.conn.RemoteAddr(), Secure: c.conn.IsSecure(), Paused: paused, Outstanding: c.inFlight.Items,
			Session: c.session, TimeoutMillis: c.timeoutMillis, Received: own.received, Sent: own.sent,
			Established: processStart.Add(own.established), LastResponse: processStart.Add(max(own.lastResponse, own.established)),
			LastOp: jute.Op(own.lastOp), LastXid: own.lastXid, LastZxid: own.lastZxid,
			Last: millis(int32(own.lastMillis)), Fastest: millis(int32(own.leastMillis)), Slowest: millis(int32(own.mostMillis)),
			Mean: time.Duration(own.totalMicros/max(own.answered, 1)) * time.Microsecond,
		}, c.conn.IsOpen()
	})
	slices.SortFunc(all, func(a, b figures.Connection) int { return a.Remote.Compare(b.Remote) })
	return all
}

func (i *inspector) ResetConnectionStats() {
	gatherClients(i, func(c *client) (_ struct{}, keep bool) {
		c.counts = clientCounts{established: c.counts.established}
		return struct{}{}, false
	})
}

func (i *inspector) ResetStats() {
	i.whileOpen(func() {
		i.p.onShards(func(s *shard) { s.counts.Received, s.counts.Sent, s.counts.Latency = 0, 0, figures.Tally{} })
	})
}

func (i *inspector) DataWatches() []figures.SessionPath {
	return gather(i, func(s *shard) iter.Seq[watch.Entry[*client]] { return s.watches.All() },
		func(w watch.Entry[*client]) (figures.SessionPath, bool) {
			return figures.SessionPath{Session: w.Owner.session, Path: w.Path}, w.Kind != watch.Child
		})
}

// gatherFromTree keeps the tree's lock for a step at a time, since a waiting writer holds up every reader.
func gatherFromTree[K, V, R any](p *Pipeline, items func() iter.Seq2[K, V], convert func(K, V) R) (all []R) {
	step := make([]R, 0, inspectionStep)
	p.lock.RLock()
	for key, value := range items() {
		step = append(step, convert(key, value))
		if len(step) == cap(step) {
			p.lock.RUnlock()
			all, step = append(all, step...), step[:0]
			p.lock.RLock()
		}
	}
	p.lock.RUnlock()
	return append(all, step...)
}

func (i *inspector) Ephemerals() []figures.SessionPath {
	return gatherFromTree(i.p, func() iter.Seq2[jute.SessionID, []byte] { return i.p.tree.AllEphemerals() },
		func(owner jute.SessionID, path []byte) figures.SessionPath {
			return figures.SessionPath{Session: owner, Path: string(path)}
		})
}

func (i *inspector) Sessions() []figures.Session {
	return gatherFromTree(i.p, func() iter.Seq2[jute.SessionID, int32] { return i.p.tree.Sessions() },
		func(id jute.SessionID, timeoutMillis int32) figures.Session {
			return figures.Session{ID: id, TimeoutMillis: timeoutMillis}
		})
}

func (i *inspector) Digests() []figures.Digest {
	i.p.lock.RLock()
	defer i.p.lock.RUnlock()
	return slices.Clone(i.p.digests)
}

func (i *inspector) Files() (files figures.Files, err error) {
	files.SnapshotPath, files.SnapshotZxid, err = i.p.store.NewestSnapshot()
	if err == nil {
		files.DataBytes, files.LogBytes, err = i.p.store.DirSizes()
	}
	return files, err
}
