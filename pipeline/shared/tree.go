package shared

import (
	"sync/atomic"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Tree is the only way to the znodes. It keeps the promise that a client hears of a change before it
// can see it: apply posts its Result before it unlocks, and a frontend takes its Results after it locks.
type Tree struct {
	lock      treeLock
	contents  Contents
	frontends []*Frontend
	// loggedBeforeWrite is contents.Logged.Bytes as the Write under way found it.
	loggedBeforeWrite int64
}

func (t *Tree) addFrontend() *Frontend {
	f := new(Frontend)
	t.frontends, t.lock.seats = append(t.frontends, f), append(t.lock.seats, &f.seat)
	return f
}

// Contents is what the lock guards.
type Contents struct {
	// Tree holds only txns that are committed, and durable in this server's log. The exception is a
	// tree that has just been loaded, which holds the whole log and is served only once a leader has confirmed it.
	*tree.Tree
	// Generation counts the times that the tree has been replaced, which happens only out of service.
	Generation int
	// LoadedAt is the zxid that the tree had then, and Logged is the log on top of its snapshot.
	LoadedAt jute.Zxid
	Logged   message.LogVolume
	// Digests are the newest of those that the hash command shows.
	Digests []figures.Digest
}

// Read takes the read lock, for a caller that shows no znode to a client.
func (t *Tree) Read() *Contents {
	t.lock.gate.RLock()
	return &t.contents
}

// ReadInOrder takes the read lock for a frontend. It has deliver take that frontend's Results, if any, before it returns.
func (t *Tree) ReadInOrder(f *Frontend, deliver func()) *Contents {
	t.lock.lockSeat(&f.seat)
	if f.HasResults() {
		deliver()
	}
	return &t.contents
}

// EndRead ends a Read.
func (t *Tree) EndRead() { t.lock.gate.RUnlock() }

// EndReadInOrder ends a ReadInOrder.
func (t *Tree) EndReadInOrder(f *Frontend) { t.lock.unlockSeat(&f.seat) }

// Write takes the write lock for apply, and returns the Result in which it must record what it does.
func (t *Tree) Write() (*Contents, *message.Result) {
	t.lock.lockAll()
	t.loggedBeforeWrite = t.contents.Logged.Bytes
	result := message.NewResult(len(t.frontends))
	for _, f := range t.frontends { // None can set a watch until the lock is given up.
		result.Watched = result.Watched || f.Watches.Load() > 0
	}
	return &t.contents, result
}

// A Write may do this much while a frontend waits. Handing the lock over and back wakes two threads, which takes about
// as long, so a smaller amount would cost the writes much and gain the reads little.
const (
	stepsBeforeReaders = 256
	bytesBeforeReaders = 128 << 10
)

// IsOverdue reports whether a Write that has taken that many steps should end, for the sake of a frontend that waits to read.
func (t *Tree) IsOverdue(steps int) bool {
	isLong := steps >= stepsBeforeReaders || t.contents.Logged.Bytes-t.loggedBeforeWrite >= bytesBeforeReaders
	return isLong && t.lock.waiting.Load() > 0
}

// EndWrite posts the Result to the frontends that it concerns, and then unlocks.
func (t *Tree) EndWrite(result *message.Result) {
	for i, f := range t.frontends {
		if len(result.Deliveries[i]) > 0 || (len(result.Changes) > 0 && f.Watches.Load() > 0) {
			result.Retain()
			f.Undelivered.Add(result.Weight())
			f.results.Push(result)
		}
	}
	t.lock.unlockAll()
	result.Release()
}

// View returns a view of the tree, or nil if wanted says no. wanted runs under the read lock.
func (t *Tree) View(wanted func(*Contents) bool) *tree.View {
	t.lock.gate.RLock()
	defer t.lock.gate.RUnlock()
	if !wanted(&t.contents) {
		return nil
	}
	return t.contents.View()
}

// Frontend is what one frontend shares with apply and with the other frontends.
type Frontend struct {
	seat    seat
	results mpsc.Queue[*message.Result]
	// Undelivered is the weight of the Results that it has not finished with. EndWrite adds, and the frontend subtracts.
	Undelivered atomic.Int64
	// Watches counts its watches, with those that are on their way to it in a Result. Both it and apply add, under the tree's lock.
	Watches atomic.Int64
	// WatchBytes is the memory of its watches. It alone writes that.
	WatchBytes atomic.Int64
	_          apart
}

// HasResults reports whether TakeResults would return any.
func (f *Frontend) HasResults() bool { return !f.results.Empty() }

// TakeResults returns the Results that have been posted, oldest first. It reuses the memory of spent.
func (f *Frontend) TakeResults(spent []*message.Result) []*message.Result {
	return f.results.Drain(spent)
}

// WatchBytes returns the memory of the watches of all frontends.
func (s *State) WatchBytes() (sum int64) {
	for _, f := range s.Frontends {
		sum += f.WatchBytes.Load()
	}
	return sum
}
