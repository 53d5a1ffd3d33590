package pipeline

import (
	"fmt"
	"runtime"

	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/jute"
)

// logStage is group commit with no timer: it writes and syncs whatever has
// arrived, while the next group gathers.
type logStage struct {
	p        *Pipeline
	inbox    *mpsc.Inbox[logWork]
	bell     mpsc.Bell
	onLogged func(jute.Zxid)
	stopping bool
	ended    chan struct{}
}

// logWork is a batch, or a function to call once everything before it is durable or has failed.
type logWork struct {
	batch *txn.Batch
	then  func()
}

func newLogStage(p *Pipeline) *logStage {
	return &logStage{p: p, inbox: mpsc.NewInbox[logWork](), onLogged: func(jute.Zxid) {}, ended: make(chan struct{})}
}

// append takes over a reference to batch.
func (l *logStage) append(batch *txn.Batch) {
	l.p.marks.appended.set(batch.Last)
	l.p.marks.unapplied.Add(int64(batch.Weight()))
	l.push(logWork{batch: batch})
}

func (l *logStage) push(w logWork) {
	l.inbox.Push(w)
	l.bell.Ring()
}

// wait ends after a push. A goroutine that pushes and then sleeps passes its thread
// on through the channel. A lone reactor keeps its thread, so the bell is quicker,
// if there is a processor for each of the two and one for everything else.
func (l *logStage) wait() {
	if l.p.loneShard() != nil && l.p.config.Ensemble == nil && runtime.GOMAXPROCS(0) > 2 {
		l.bell.Wait()
	} else {
		<-l.inbox.Ready()
	}
}

func (l *logStage) flush() {
	done := make(chan struct{})
	l.push(logWork{then: func() { close(done) }})
	<-done
}

func (l *logStage) stop() {
	l.push(logWork{then: func() { l.stopping = true }})
	<-l.ended
}

func (l *logStage) run() {
	defer close(l.ended)
	var work []logWork
	var group []*txn.Batch
	for !l.stopping {
		l.wait()
		work, group = l.inbox.Drain(work), group[:0]
		for _, w := range work {
			if w.batch != nil {
				group = append(group, w.batch)
			}
		}
		for rest := group; len(rest) > 0 && l.p.err() == nil; {
			count := l.p.snapshots.space.admit(rest)
			l.write(rest[:count])
			rest = rest[count:]
		}
		clear(group)
		for _, w := range work {
			if w.then != nil {
				w.then()
			}
		}
	}
}

func (l *logStage) write(group []*txn.Batch) {
	if err := l.p.store.Append(group); err != nil {
		// After a failed fsync the kernel may have dropped the pages, so a retry would prove nothing.
		l.p.fail(fmt.Errorf("writing the transaction log: %w", err))
		return
	}
	last := group[len(group)-1].Last
	l.p.marks.durable.set(last)
	l.onLogged(last)
	txns := 0
	for _, batch := range group {
		txns += batch.Count
	}
	l.p.apply.takeDurable(group, txns)
	l.p.counts.add(&l.p.counts.LogBatches, int64(txns))
}
