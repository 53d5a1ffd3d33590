package shared

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

func stateWith(frontends int) *State { return New(Options{Frontends: frontends, MemoryBytes: 1 << 30}) }

func TestNoReaderSeesHalfAWriteOrAWriteBeforeItsResult(t *testing.T) {
	const frontends, writes = 3, 3000
	state := stateWith(frontends)
	var running sync.WaitGroup
	for _, f := range state.Frontends {
		f.Watches.Store(1)
		running.Go(func() {
			for results, seen := int64(0), int64(0); seen < writes; runtime.Gosched() {
				c := state.Tree.ReadInOrder(f, func() { results += int64(len(f.TakeResults(nil))) })
				seen = c.Logged.Txns
				if c.Logged.Bytes != seen || results != seen {
					t.Errorf("a frontend sees %+v after %d results", c.Logged, results)
					seen = writes
				}
				state.Tree.EndReadInOrder(f)
			}
		})
	}
	running.Go(func() {
		for seen := int64(0); seen < writes; runtime.Gosched() {
			c := state.Tree.Read()
			seen = c.Logged.Txns
			if c.Logged.Bytes != seen {
				t.Errorf("another reader sees %+v", c.Logged)
			}
			state.Tree.EndRead()
		}
	})
	for range writes {
		c, result := state.Tree.Write()
		c.Logged.Txns++
		runtime.Gosched()
		result.AddChanges(1, []tree.Change{{Type: jute.NodeCreated, Path: []byte("/a")}})
		c.Logged.Bytes++
		state.Tree.EndWrite(result)
	}
	running.Wait()
}

func TestAFrontendLeavesTheGateAloneWhileNothingIsWritten(t *testing.T) {
	state := stateWith(2)
	state.Tree.ReadInOrder(state.Frontends[0], nil)
	state.Tree.ReadInOrder(state.Frontends[1], nil)
	if isFree := state.Tree.lock.gate.TryLock(); !isFree {
		t.Error("a frontend holds the gate")
	}
}

func TestALongWriteEndsEarlyOnlyForAFrontendThatWaits(t *testing.T) {
	state := stateWith(1)
	contents, result := state.Tree.Write()
	if state.Tree.IsOverdue(1 << 20) {
		t.Error("a write is overdue though nobody waits")
	}
	read := make(chan struct{})
	go func() {
		state.Tree.ReadInOrder(state.Frontends[0], nil)
		state.Tree.EndReadInOrder(state.Frontends[0])
		close(read)
	}()
	for !state.Tree.IsOverdue(stepsBeforeReaders) {
		runtime.Gosched()
	}
	if state.Tree.IsOverdue(1) {
		t.Error("a write is overdue after one small txn")
	}
	contents.Logged.Bytes += bytesBeforeReaders
	if !state.Tree.IsOverdue(1) {
		t.Error("a write is not overdue after a large txn")
	}
	state.Tree.EndWrite(result)
	<-read
}

// BenchmarkReadLock has a reader on each core do one lookup under the lock. Every reader but a frontend shares one lock.
func BenchmarkReadLock(b *testing.B) {
	path := []byte(tree.ConfigPath)
	b.Run("shared", func(b *testing.B) {
		state := stateWith(1)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				state.Tree.Read().Find(path)
				state.Tree.EndRead()
			}
		})
	})
	b.Run("frontends", func(b *testing.B) {
		state := stateWith(runtime.GOMAXPROCS(0))
		var next atomic.Int32
		b.RunParallel(func(pb *testing.PB) {
			for f := state.Frontends[next.Add(1)-1]; pb.Next(); {
				state.Tree.ReadInOrder(f, nil).Find(path)
				state.Tree.EndReadInOrder(f)
			}
		})
	})
}

// BenchmarkReadBehindWrites counts the txns that are applied while a frontend waits for the lock, beside a writer that never runs dry.
func BenchmarkReadBehindWrites(b *testing.B) {
	const batch = 1024
	for _, valueBytes := range []int{100, 64 << 10} {
		for _, givesWay := range []bool{false, true} {
			b.Run(fmt.Sprintf("value=%d/givesWay=%v", valueBytes, givesWay), func(b *testing.B) {
				state := stateWith(1)
				var applied atomic.Int64
				var stop atomic.Bool
				var writer sync.WaitGroup
				writer.Go(func() {
					set := txn.Txn{Ops: []txn.Op{{Type: jute.OpSetData, Path: []byte("/"), Data: make([]byte, valueBytes)}}}
					for effects := new(tree.Effects); !stop.Load(); {
						c, result := state.Tree.Write()
						for steps := 0; steps < batch && (!givesWay || !state.Tree.IsOverdue(steps)); steps++ {
							c.Apply(&set, effects)
							c.Logged.Bytes += int64(valueBytes)
							applied.Add(1)
						}
						state.Tree.EndWrite(result)
					}
				})
				var waitedFor int64
				for f := state.Frontends[0]; b.Loop(); {
					for !state.Tree.lock.writing.Load() {
						runtime.Gosched()
					}
					before := applied.Load()
					state.Tree.ReadInOrder(f, nil)
					waitedFor += applied.Load() - before
					state.Tree.EndReadInOrder(f)
				}
				stop.Store(true)
				writer.Wait()
				b.ReportMetric(float64(waitedFor)/float64(b.N), "txns-waited/op")
			})
		}
	}
}
