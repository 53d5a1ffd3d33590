//go:build linux

package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const (
	writers   = 4
	registers = 8
	depth     = 8 // Writes in flight for each writer.
)

// Load is a few sessions that pipeline writes to shared registers.
//
// Each write is a multi that sets a register, with or without a version, and
// creates a sequential child named after the write. The final tree therefore
// says whether a write whose reply was lost took effect, and in which place.
type Load struct {
	t       testing.TB
	began   time.Time
	writers []*writer
	stop    func()
	gate    sync.RWMutex // Held shared for each round of writes.
	paused  bool
}

type write struct {
	name     string
	register int
	expected int32
	// Times since the load began. With no reply, end is zero.
	start, end time.Duration
	outcome    jute.Code
	zxid       jute.Zxid
	version    int32 // The register's, after a successful write.
}

type writer struct {
	*session
	id       int
	owner    jute.SessionID
	random   *rand.Rand
	versions [registers]int32 // The highest seen.
	history  []write
	acked    atomic.Int64
}

func registerPath(register int) string { return fmt.Sprintf("/load/register%d", register) }
func writerPath(id int) string         { return fmt.Sprintf("/load/writer%d", id) }

// Start starts a load on servers that are all serving. Each writer rests for
// pause between rounds, which bounds the size of the tree.
func Start(t testing.TB, addrs []string, pause time.Duration) *Load {
	t.Helper()
	seed := Seed(t)
	l := &Load{t: t, began: time.Now()}
	for id := range writers {
		s, c := openSession(t, addrs, id, sessionTimeout)
		if id == 0 {
			c.Create("/load", "", jute.Persistent)
			for register := range registers {
				c.Create(registerPath(register), "", jute.Persistent)
			}
		}
		c.Create(writerPath(id), "", jute.Ephemeral)
		s.Wait = serverWait
		l.writers = append(l.writers, &writer{session: s, id: id, owner: s.Session, random: rand.New(rand.NewPCG(seed, uint64(id)))})
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, w := range l.writers {
		running.Go(func() {
			defer func() { w.Close() }()
			if err := l.run(ctx, w, pause); !errors.Is(err, context.Canceled) {
				t.Errorf("writer %d, last at %v: %v", w.id, w.RemoteAddr(), err)
			}
		})
	}
	l.stop = func() {
		cancel()
		if l.paused {
			l.Continue()
		}
		running.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

func (l *Load) run(ctx context.Context, w *writer, pause time.Duration) error {
	for sleep(ctx, pause) {
		l.gate.RLock()
		err := w.round(l.began)
		l.gate.RUnlock()
		if err != nil {
			if err := w.recover(ctx, err); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// round pipelines writes, each with a read of its register behind it.
func (w *writer) round(began time.Time) error {
	var requests []zktest.Request
	first := len(w.history)
	for range depth {
		op := write{name: fmt.Sprintf("w%d.%d", w.id, len(w.history)), register: w.random.IntN(registers), expected: jute.AnyVersion, start: time.Since(began)}
		if w.random.IntN(2) == 0 {
			op.expected = w.versions[op.register]
		}
		w.history = append(w.history, op)
		path := registerPath(op.register)
		requests = append(requests,
			zktest.Multi(zktest.SetData(path, []byte(op.name), op.expected), zktest.Create(path+"/"+op.name+"-", nil, jute.PersistentSequential)),
			zktest.GetData(path, false))
	}
	if err := w.Send(requests...); err != nil {
		return err
	}
	for i := first; i < len(w.history); i++ {
		if err := w.collect(&w.history[i], began); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) collect(op *write, began time.Time) error {
	before := w.LastZxid
	r, err := w.reply()
	if err != nil {
		return err
	}
	if r.Zxid <= before || len(r.Entries) != 2 || r.Outcome() != jute.OK && r.Outcome() != jute.BadVersion {
		return fmt.Errorf("%w: after zxid %v, %s got %v", zktest.ErrProtocol, before, op.name, r)
	}
	op.end, op.outcome, op.zxid, op.version = time.Since(began), r.Outcome(), r.Zxid, r.Entries[0].Stat.Version
	w.acked.Add(1)

	read, err := w.reply()
	if err != nil {
		return err
	}
	if floor := max(op.version, w.versions[op.register]); read.Code != jute.OK || read.Zxid < op.zxid || read.Stat.Version < floor {
		return fmt.Errorf("%w: after version %d and zxid %v, a read got %v", zktest.ErrProtocol, floor, op.zxid, read)
	}
	w.versions[op.register] = read.Stat.Version
	return nil
}

func (w *writer) reply() (zktest.Reply, error) {
	r, err := w.Reply()
	if err == nil && r.Outcome() == jute.SessionMoved {
		err = errMoved
	}
	return r, err
}

// AwaitProgress waits until every writer has had several more rounds answered.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	var goals [writers]int64
	for i, w := range l.writers {
		goals[i] = w.acked.Load() + 5*depth
	}
	for i, w := range l.writers {
		zktest.WaitFor(l.t, fmt.Sprintf("writer %d to make progress", i), func() bool { return w.acked.Load() >= goals[i] || l.t.Failed() })
	}
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// Pause waits for the writes in flight and holds back any more until Continue.
func (l *Load) Pause() {
	l.gate.Lock()
	l.paused = true
}

// Continue undoes Pause.
func (l *Load) Continue() {
	l.paused = false
	l.gate.Unlock()
}

// Stop ends the load, once every writer has shown that its session still works.
func (l *Load) Stop() {
	l.t.Helper()
	l.AwaitProgress()
	l.stop()
}
