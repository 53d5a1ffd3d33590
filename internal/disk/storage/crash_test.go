package storage

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"rookery/internal/replication"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

var crashSeeds = flag.Uint64("seeds", 4, "how many random workloads to cut the power under")

// promise is what a restart must find, given the calls that have returned and
// the one in progress.
type promise struct {
	history   []entry // A restart finds a prefix of it,
	atLeast   int     // of this length or more,
	installed *ledger // or else exactly this.
	epochs    [2]struct{ least, most jute.Epoch }
}

// workload drives a store at random and keeps its promise up to date.
type workload struct {
	*disk
	promise
	random *rand.Rand
	store  *Store
	state  *ledger
	epoch  jute.Epoch
	cuts   int
}

func newWorkload(t *testing.T, seed uint64) *workload {
	options := Options{DataDir: "/data", Compression: []string{"", "snappy", "", "gz"}[seed%4], PreAllocBytes: []int64{2048, -1, 1 << 20}[seed%3]}
	if seed%2 == 1 {
		options.LogDir = "/var/log"
	}
	return &workload{disk: &disk{t: t, fs: memfs.New(), options: options}, random: rand.New(rand.NewPCG(seed, 1))}
}

func (w *workload) boot() {
	w.store, w.state = w.start()
	_, _, err := w.store.LoadEpochs()
	must(w.t, err)
}

func (w *workload) step() error {
	var err error
	switch n := w.random.IntN(20); {
	case n < 8:
		err = w.append()
	case n < 10:
		w.store.Roll()
	case n < 13:
		_, err = w.store.SaveSnapshot(w.state.at(w.someZxid()), nil)
	case n < 14:
		if keep := w.random.IntN(3); keep > 0 {
			err = w.store.Purge(keep)
		} else {
			err = w.store.Reclaim()
		}
	case n < 16:
		err = w.truncate()
	case n < 18:
		err = w.install()
	case n < 19:
		err = w.newEpoch()
	default:
		err = w.store.Close()
		if err == nil {
			w.store = w.open()
			err = w.store.Recover(w.state)
		}
	}
	if err == nil {
		w.history, w.atLeast, w.installed = w.state.entries, len(w.state.entries), nil
	}
	return err
}

// someZxid picks one of the last few zxids in the history.
func (w *workload) someZxid() jute.Zxid {
	base := w.store.History().Base
	if i := len(w.state.entries) - 1 - w.random.IntN(5); i >= 0 {
		return max(base, w.state.entries[i].Zxid)
	}
	return base
}

// grow adds a few txns to state. Half have a value of zeros, which looks like a lost sector.
func (w *workload) grow(state *ledger) (payloads [][]byte) {
	for range 1 + w.random.IntN(6) {
		body := make([]byte, w.random.IntN(1<<w.random.IntN(12)))
		if w.random.IntN(2) == 0 {
			for i := range body {
				body[i] = byte(w.random.Uint32())
			}
		}
		payload := payloadWith(max(state.zxid+1, jute.NewZxid(w.epoch, 1)), body)
		must(w.t, state.Replay(payload, true))
		payloads = append(payloads, payload)
	}
	return payloads
}

func (w *workload) append() error {
	batches := append(batchOf(w.grow(w.state)...), batchOf(w.grow(w.state)...)...)
	w.history = w.state.entries
	return w.store.Append(batches)
}

func (w *workload) newEpoch() error {
	w.epoch++
	for i, set := range []func(jute.Epoch) error{w.store.SetAcceptedEpoch, w.store.SetCurrentEpoch} {
		w.epochs[i].most = w.epoch
		if err := set(w.epoch); err != nil {
			return err
		}
		w.epochs[i].least = w.epoch
	}
	return nil
}

func (w *workload) truncate() error {
	if len(w.state.entries) == 0 {
		return nil
	}
	zxid := w.state.entries[max(0, len(w.state.entries)-1-w.random.IntN(15))].Zxid
	kept, base := w.state.at(zxid), w.store.History().Base
	w.atLeast = len(kept.entries)
	err := w.store.Truncate(zxid)
	if errors.Is(err, replication.ErrTruncateTooFar) && zxid < base {
		return nil
	}
	if err == nil {
		w.state = kept
	}
	return err
}

// install takes a state that parts from ours, and ends below or above it.
func (w *workload) install() error {
	if err := w.newEpoch(); err != nil {
		return err
	}
	snap := w.state.at(0)
	if n := len(w.state.entries); n > 0 {
		snap = w.state.at(w.state.entries[w.random.IntN(n)].Zxid)
	}
	switch w.random.IntN(4) {
	case 0:
		w.grow(snap)
	case 1:
		snap.zxid = jute.NewZxid(w.epoch, 0)
	}
	w.installed, w.state = snap, snap
	return w.store.Install(snap)
}

// check starts on fs and holds it to the promise.
func (p promise) check(d *disk) (*Store, *ledger) {
	d.t.Helper()
	s, state := d.start()
	n := len(state.entries)
	isPrefix := n >= p.atLeast && n <= len(p.history) && slices.Equal(state.entries, p.history[:n])
	isInstalled := p.installed != nil && state.zxid == p.installed.zxid && slices.Equal(state.entries, p.installed.entries)
	if !isPrefix && !isInstalled {
		d.t.Fatalf("recovered %d txns through %v; want %d to %d of the history; log:\n%s", n, state.zxid, p.atLeast, len(p.history), &d.logged)
	}
	history := s.History()
	served, err := readAll(s, history.Base, history.Last())
	must(d.t, err)
	wantEntries(d.t, served, state.entries[len(state.at(history.Base).entries):])
	accepted, current, err := s.LoadEpochs()
	must(d.t, err)
	for i, epoch := range []jute.Epoch{accepted, current} {
		if want := p.epochs[i]; epoch < want.least || epoch > want.most {
			d.t.Fatalf("epochs are %d and %d, want %+v", accepted, current, p.epochs)
		}
	}
	return s, state
}

// restart recovers on fs, with a power cut at each of recovery's own operations
// if cutAgain, and then checks that the result is durable and can be built on.
func (w *workload) restart(fs *memfs.FS, cutAgain bool) {
	if cutAgain {
		fs.SetHook(func(op memfs.Op) error {
			if op.Kind != memfs.Mkdir && w.random.IntN(2) == 0 {
				w.check(w.on(fs.Crash(w.random.Uint64())))
			}
			return nil
		})
	}
	s, state := w.check(w.on(fs))
	fs.SetHook(nil)
	if w.random.IntN(2) == 0 {
		next := plainPayload(jute.NewZxid(w.epoch+1, 1))
		must(w.t, s.Append(batchOf(next)))
		must(w.t, state.Replay(next, true))
	}
	_, again := w.on(fs.Crash(0)).start()
	wantEntries(w.t, again.entries, state.entries)
}

func (w *workload) cutAtEveryOperation() {
	w.fs.SetHook(func(op memfs.Op) error {
		defer func() {
			if w.t.Failed() {
				w.t.Logf("cut %d, before %v", w.cuts, op)
			}
		}()
		w.cuts++
		w.restart(w.fs.Crash(w.random.Uint64()&^3|2), w.cuts%8 == 0)
		w.check(w.on(w.fs.Crash(w.random.Uint64())))
		if w.cuts%2 == 0 {
			w.restart(w.fs.Clone(), w.cuts%8 == 4)
		}
		return nil
	})
}

func TestPowerCutAtEveryOperation(t *testing.T) {
	for seed := range *crashSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorkload(t, seed)
			w.cutAtEveryOperation()
			w.boot()
			for range 40 {
				must(t, w.step())
				history := w.store.History()
				served, err := readAll(w.store, history.Base, w.state.zxid)
				must(t, err)
				wantEntries(t, served, w.state.entries[len(w.state.at(history.Base).entries):])
				w.check(w.on(w.fs.Crash(0)))
			}
		})
	}
}

func TestTwoRunsMakeTheSameFileOperations(t *testing.T) {
	run := func(seed uint64) (trace []string) {
		w := newWorkload(t, seed)
		w.fs.SetHook(func(op memfs.Op) error {
			trace = append(trace, fmt.Sprint(op, w.fs.Used()))
			return nil
		})
		w.boot()
		for range 40 {
			must(t, w.step())
		}
		return trace
	}
	for seed := range uint64(2) {
		if first, second := run(seed), run(seed); len(first) == 0 || !slices.Equal(first, second) {
			t.Errorf("with seed %d, one run did\n%v and another\n%v", seed, first, second)
		}
	}
}

func TestFailureAtEveryOperation(t *testing.T) {
	const seed, steps = 2, 40
	for failAt := 1; ; failAt++ {
		w := newWorkload(t, seed)
		w.boot()
		ops := 0
		w.fs.SetHook(func(memfs.Op) error {
			ops++
			if ops == failAt {
				return syscall.EIO
			}
			return nil
		})
		var err error
		for i := 0; i < steps && err == nil; i++ {
			err = w.step()
		}
		if ops < failAt {
			return
		}
		if err != nil && !errors.Is(err, syscall.EIO) {
			t.Fatalf("seed %d, operation %d: the failure was reported as %v", seed, failAt, err)
		}
		t.Run(fmt.Sprintf("seed %d operation %d", seed, failAt), func(t *testing.T) {
			w.t = t
			w.restart(w.fs.Clone(), false)
			w.check(w.on(w.fs.Crash(uint64(failAt))))
		})
	}
}

// Java leaves fuzzy snapshots, and holes in its log that only a snapshot bridges.
func TestPowerCutWhileRewindingJavaFiles(t *testing.T) {
	tests := map[string]func(w *workload) error{
		"truncate below a fuzzy snapshot's end": func(w *workload) error { w.atLeast = 6; return w.store.Truncate(6) },
		"install below every txn": func(w *workload) error {
			w.installed = plainLedger(1)
			return w.store.Install(w.installed)
		},
	}
	for name, rewind := range tests {
		t.Run(name, func(t *testing.T) {
			w := &workload{disk: newDisk(t), random: rand.New(rand.NewPCG(1, 1))}
			w.plainSnapshot(2, 3)
			w.plainSnapshot(5, 8)
			w.plainSnapshot(20, 20)
			w.plainSnapshot(22, 24)
			w.javaLog(plainPayloads(1, 4)...)
			w.javaLog(plainPayloads(5, 10)...)
			w.javaLog(plainPayloads(21, 25)...)
			w.history, w.atLeast = plainLedger(25).entries, 25
			w.boot()
			w.cutAtEveryOperation()
			must(t, rewind(w))
			_, state := w.on(w.fs.Crash(0)).start()
			wantEntries(t, state.entries, plainLedger(w.store.History().Last()).entries)
			if state.zxid > 6 {
				t.Errorf("history still reaches %v", state.zxid)
			}
		})
	}
}

func TestPowerCutInAnAppendOfSeveralSyncs(t *testing.T) {
	d := newDisk(t)
	s, _ := d.start()
	value := slices.Repeat([]byte("0123456789"), maxUnsynced/9)
	payloads := [][]byte{plainPayload(1), payloadWith(2, value), plainPayload(3)}
	want := promise{history: []entry{entryOf(payloads[0]), entryOf(payloads[1]), entryOf(payloads[2])}}
	syncs, used := 0, d.fs.Used()
	d.fs.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			syncs++
			if written := d.fs.Used() - used; written > maxUnsynced {
				t.Errorf("%d bytes were written between two syncs", written)
			}
			used = d.fs.Used()
			want.check(d.on(d.fs.Crash(2)))
			want.check(d.on(d.fs.Crash(3)))
		}
		return nil
	})
	must(t, s.Append(batchOf(payloads...)))
	if syncs != 4 {
		t.Errorf("%d syncs, want one for each small txn and two for the large one", syncs)
	}
	want.atLeast = 3
	want.check(d.on(d.fs.Crash(0)))
}
