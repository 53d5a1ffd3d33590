package pipeline

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"rookery/internal/config"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// byHand is a Scheduler that starts no goroutine, so that a test takes each stage's steps itself.
type byHand struct {
	scheduler.System
	now   scheduler.Instant
	tasks []func()
}

func (s *byHand) Now() scheduler.Instant { return s.now }
func (s *byHand) Go(task func())         { s.tasks = append(s.tasks, task) }

// openByHand returns a server whose log commits what it syncs. Its tree has stagetest.Session, at zxid 1.
func openByHand(t *testing.T) (*Pipeline, *byHand) {
	c, err := config.Read("", map[string]string{"dataDir": "/data", "clientPort": "2181", "preAllocSize": "4"}, func(string) string { return "" })
	stagetest.Must(t, err)
	clock := new(byHand)
	p, err := Open(Options{Config: c, Logger: slog.New(slog.DiscardHandler), FS: memfs.New(), Scheduler: clock})
	stagetest.Must(t, err)
	t.Cleanup(func() { stagetest.Must(t, p.closeFiles()) })
	clock.tasks = nil // These are the stages' goroutines.
	commit(p, stagetest.Next(p.state, stagetest.CreateSession))
	return p, clock
}

func commit(p *Pipeline, batch *txn.Batch) {
	p.appendToLog(batch)
	p.stepLog()
	p.stepApply(false)
}

// instantQuorum has a txn logged, committed and applied before the call that sends it returns.
type instantQuorum struct {
	replication.Leader
	p *Pipeline
}

func (q instantQuorum) Propose(batch *txn.Batch) { commit(q.p, batch) }

func (q instantQuorum) Forward([]byte) {
	commit(q.p, stagetest.Batch(stagetest.Txn(2, stagetest.Session, 1, stagetest.Create("/a"))))
}

func TestAJobReachesApplyBeforeItsTxnCanCommit(t *testing.T) {
	for name, send := range map[string]func(*Pipeline, *message.Job){
		"on a leader": func(p *Pipeline, job *message.Job) {
			p.tellSequence(message.StartWrites{Service: &message.Service{First: 2, Leader: instantQuorum{p: p}}})
			p.sequence.stage.Put(job)
			p.stepSequence()
		},
		"on a learner": func(p *Pipeline, job *message.Job) {
			p.forward.stage.Tell(message.StartWrites{Service: &message.Service{Uplink: instantQuorum{p: p}}})
			p.forward.stage.Put(job)
			p.stepForward()
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := openByHand(t)
			send(p, stagetest.Job(zktest.Create("/a", nil, jute.Persistent)))
			stagetest.Want(t, stagetest.Posted(p.state, 0), "1: OK at 2", "end of job")
		})
	}
}

func TestALeaderWhoseHeapIsFullRecoversWithoutAnyTxn(t *testing.T) {
	const treeBytes, valueBytes = 8 << 20, 4 << 10
	p, clock := openByHand(t)
	p.state.Budget.Total = shared.BaseBytes + 3*treeBytes
	heapLimit.Store(3 * treeBytes)
	defer heapLimit.Store(0)
	value := strings.Repeat("x", valueBytes-8)
	writeAll := func(kind jute.Op) {
		for i := range treeBytes / valueBytes {
			op := stagetest.Create(fmt.Sprint("/n", i))
			op.Type, op.Data = kind, []byte(value)
			batch := stagetest.Next(p.state, op)
			stagetest.Apply(t, p.state, batch)
			batch.Release()
		}
	}
	always := func(*shared.Contents) bool { return true }
	writeAll(jute.OpCreate)
	snapshot := p.state.Tree.View(always)
	writeAll(jute.OpSetData)
	backup := p.state.Tree.View(always)
	writeAll(jute.OpSetData)
	runtime.GC()
	snapshot.Close()
	backup.Close()

	isFull := func() bool {
		memory, _ := p.state.TreeUse()
		return p.state.Budget.HeapIsFull(memory)
	}
	if !isFull() {
		t.Fatal("two copies of the tree did not fill the heap")
	}
	p.tellSequence(message.StartWrites{Service: &message.Service{Alone: true, First: p.state.Watermarks.Applied.Get() + 1}})
	p.stepSequence()
	for ticks := 0; isFull(); ticks++ {
		if ticks == 10 {
			t.Fatal("writes are still refused, though no view is open")
		}
		clock.now = p.sequence.stage.Deadline()
		p.stepSequence()
		p.stepApply(false)
		for _, collect := range clock.tasks {
			collect()
		}
		clock.tasks = nil
	}
	stagetest.Equal(t, "batches proposed", p.sequence.stage.Figures().BatchSizes.Count, 0)
}
