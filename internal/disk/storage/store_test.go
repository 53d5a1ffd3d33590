package storage

import (
	"bytes"
	"errors"
	"hash/adler32"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

func TestAdlerMatchesTheLibrary(t *testing.T) {
	random := make([]byte, 3*adlerRun+5)
	_, err := rand.NewChaCha8([32]byte{}).Read(random)
	must(t, err)
	for _, data := range [][]byte{random, bytes.Repeat([]byte{0xff}, len(random))} {
		for _, n := range []int{0, 1, 7, 8, 9, 170, 5553, adlerRun, len(data)} {
			if got, want := adlerStart.update(data[:n/3]).update(data[n/3:n]), adler32.Checksum(data[:n]); uint32(got) != want {
				t.Errorf("%d bytes: got %x, want %x", n, got, want)
			}
		}
	}
}

func TestFilesAreInJavasFormat(t *testing.T) {
	ours, theirs := newDisk(t), newDisk(t)
	s, _ := ours.start()
	must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
	_, err := s.SaveSnapshot(plainLedger(3), nil)
	must(t, err)
	must(t, s.Close())
	theirs.javaLog(plainPayloads(1, 3)...)
	theirs.cut("log.1", recordAt(3))
	for _, state := range []*ledger{plainLedger(0), plainLedger(3)} {
		theirs.javaSnapshot(state.zxid, state, javaSections(Trailer{}, state)...)
	}
	ours.remove(syncMarkName)
	if got, want := ours.files(), theirs.files(); !maps.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func openReal(t testing.TB, options Options) *Store {
	options.Logger = slog.New(slog.DiscardHandler)
	s, err := Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// A read caches the log's last block, which the next write then changes behind the cache.
func TestARealLogReadsBackBetweenWrites(t *testing.T) {
	s := openReal(t, Options{DataDir: t.TempDir(), PreAllocBytes: 1 << 20})
	must(t, s.Recover(new(ledger)))
	for i, size := range []int{0, 1, vfs.BlockSize, 7, 3 * vfs.BlockSize, smallWrite - 100, leastZeros, 100, maxUnsynced, 100} {
		zxid := jute.Zxid(i + 1)
		want := payloadWith(zxid, bytes.Repeat([]byte{byte(zxid)}, size))
		must(t, s.Append(batchOf(want)))
		var got []byte
		must(t, s.ReadLog(zxid-1, zxid, func(_ jute.Zxid, payload []byte) error {
			got = bytes.Clone(payload)
			return nil
		}))
		if !bytes.Equal(got, want) {
			t.Fatalf("txn %v of %d bytes reads back as %d other bytes", zxid, len(want), len(got))
		}
	}
}

func TestATxnIsLoggedOnADiskWithNoRoomForZeros(t *testing.T) {
	d := newDisk(t)
	d.options.PreAllocBytes = 1 << 20
	s, _ := d.start()
	d.fs.SetCapacity(d.fs.Used() + leastZeros/2)
	must(t, s.Append(batchOf(plainPayloads(1, 1)...)))
	if s.History().Last() != 1 {
		t.Errorf("the history is %+v", s.History())
	}
}

func TestAToolReadsALogThatIsClosedMeanwhile(t *testing.T) {
	dir := t.TempDir()
	s := openReal(t, Options{DataDir: dir, PreAllocBytes: 1 << 20})
	must(t, errors.Join(s.Recover(new(ledger)), s.Append(batchOf(plainPayloads(1, 3)...))))
	files, err := OpenOffline(vfs.OS{}, dir, "")
	must(t, err)
	var txns int
	must(t, files.ScanLog(files.Logs[0], func(piece Piece) error {
		if piece.Payload != nil {
			txns++
		}
		if piece.Offset == int64(len(logHeader)) {
			must(t, s.Append(batchOf(plainPayload(4))))
			s.Roll()
			must(t, s.Append(batchOf(plainPayload(5))))
		}
		return nil
	}))
	if txns < 3 {
		t.Errorf("got %d txns, want the 3 that were there at first", txns)
	}
}

func TestSecondServerIsRefused(t *testing.T) {
	root := t.TempDir()
	data, logs, other := filepath.Join(root, "data"), filepath.Join(root, "logs"), filepath.Join(root, "other")
	first := openReal(t, Options{DataDir: data, LogDir: logs})
	for busy, options := range map[string]Options{data: {DataDir: data, LogDir: other}, logs: {DataDir: other, LogDir: logs}} {
		if _, err := Open(options); !errors.Is(err, vfs.ErrLocked) || !strings.Contains(err.Error(), busy) {
			t.Errorf("got %v, want a refusal that names %s", err, busy)
		}
	}
	must(t, first.Close())
	openReal(t, Options{DataDir: other, LogDir: logs})
}

func TestOneDirectoryUnderTwoNames(t *testing.T) {
	data, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(data, link))
	s, state := openReal(t, Options{DataDir: data, LogDir: link}), &ledger{}
	must(t, s.Recover(state))
	must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
	must(t, s.Recover(state))
	wantEntries(t, state.entries, plainLedger(3).entries)
}

func TestAppendIsOneWriteAndOneSync(t *testing.T) {
	for noSync, want := range map[bool][]memfs.Kind{false: {memfs.Write, memfs.Sync}, true: {memfs.Write}} {
		d := newDisk(t)
		d.options.NoSync = noSync
		s, _ := d.start()
		must(t, s.Append(batchOf(plainPayload(1))))
		var got []memfs.Kind
		d.fs.SetHook(func(op memfs.Op) error {
			if filepath.Base(op.Path) != syncMarkName || op.Kind != memfs.Write {
				got = append(got, op.Kind)
			}
			return nil
		})
		must(t, s.Append(append(batchOf(plainPayloads(2, 4)...), batchOf(plainPayloads(5, 7)...)...)))
		if !slices.Equal(got, want) {
			t.Errorf("NoSync %v: got %v, want %v", noSync, got, want)
		}
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	const runs = 20
	s := openReal(t, Options{DataDir: t.TempDir()})
	must(t, s.Recover(&ledger{}))
	var work [][]*txn.Batch
	for i := range jute.Zxid(runs + 1) {
		work = append(work, batchOf(plainPayloads(100*i+1, 100*i+100)...))
	}
	allocations := testing.AllocsPerRun(runs, func() {
		must(t, s.Append(work[0]))
		work = work[1:]
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each Append", allocations)
	}
}

func TestFailedAppendAcknowledgesNothingAndSticks(t *testing.T) {
	tests := []struct {
		name    string
		prepare func(*memfs.FS)
		first   jute.Zxid
		want    error
	}{
		{"full disk", func(fs *memfs.FS) { fs.SetCapacity(1) }, 4, syscall.ENOSPC},
		{"failed sync", func(fs *memfs.FS) {
			fs.SetHook(func(op memfs.Op) error { return map[memfs.Kind]error{memfs.Sync: syscall.EIO}[op.Kind] })
		}, 4, syscall.EIO},
		{"gap", func(*memfs.FS) {}, 5, ErrGap},
		{"repeat", func(*memfs.FS) {}, 3, ErrGap},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := newDisk(t)
			s, _ := d.start()
			must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
			s.Roll() // The open log has room already.
			tt.prepare(d.fs)
			first := s.Append(batchOf(plainPayloads(tt.first, 20)...))
			d.fs.SetCapacity(-1)
			d.fs.SetHook(nil)
			for _, err := range []error{first, s.Append(batchOf(plainPayload(4))), s.Truncate(1), s.Install(&ledger{}), s.SetCurrentEpoch(1)} {
				if !errors.Is(err, tt.want) {
					t.Errorf("got %v, want %v", err, tt.want)
				}
			}
			wantHistory(t, s, 0, 1, 3)
			_, state := d.on(d.fs.Clone()).start()
			wantEntries(t, state.entries, plainLedger(3).entries)
		})
	}
}

func TestFailedSnapshotLeavesNothingAndStopsNothing(t *testing.T) {
	d := threeLogs(t)
	s, state := d.start()
	before := d.names()
	errAbandoned := errors.New("abandoned")
	if _, err := s.SaveSnapshot(&stepwise{steps: 2}, func() error { return errAbandoned }); !errors.Is(err, errAbandoned) {
		t.Errorf("abandoned by its Pace: got %v", err)
	}
	if _, err := s.SaveSnapshot(plainLedger(31), nil); !errors.Is(err, ErrGap) {
		t.Errorf("ahead of the log: got %v", err)
	}
	d.fs.SetCapacity(d.fs.Used())
	if _, err := s.SaveSnapshot(state, nil); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("full disk: got %v", err)
	}
	d.fs.SetCapacity(-1)
	d.fs.SetHook(func(op memfs.Op) error { return map[memfs.Kind]error{memfs.WriteOut: syscall.EIO}[op.Kind] })
	if _, err := s.SaveSnapshot(&ledger{zxid: 30, entries: make([]entry, writeOutStep/8)}, nil); !errors.Is(err, syscall.EIO) {
		t.Errorf("a failure that the last sync does not repeat: got %v", err)
	}
	d.wantNames(before...)
	must(t, s.Append(batchOf(plainPayload(31))))
}

func TestSnapshotOfManyBlocks(t *testing.T) {
	want := plainLedger(50_000)
	for compression := range codecs {
		d := newDisk(t)
		d.options.Compression = compression
		s, _ := d.start()
		must(t, s.Install(want))
		d.options.Compression = ""
		_, state := d.on(d.fs.Crash(0)).start()
		wantEntries(t, state.entries, want.entries)
	}
}

// stepwise is written a step at a time, as a tree is.
type stepwise struct {
	ledger
	steps int
}

func (s *stepwise) WriteTo(w io.Writer) (int64, error) {
	return io.CopyN(struct{ io.Writer }{w}, rand.NewChaCha8([32]byte{}), int64(s.steps)*writeOutStep)
}

func TestSnapshotCallsItsPaceAfterEveryStep(t *testing.T) {
	const steps = 5
	s, _ := newDisk(t).start()
	asked := 0
	_, err := s.SaveSnapshot(&stepwise{steps: steps}, func() error { asked++; return nil })
	must(t, err)
	if asked != steps {
		t.Errorf("asked %d times in %d steps", asked, steps)
	}
}

func TestPurge(t *testing.T) {
	d := threeLogs(t)
	s, _ := d.start()
	d.plainSnapshot(5, 5)
	d.plainSnapshot(19, 22)
	d.plainSnapshot(25, 25)
	d.plainSnapshot(28, 28)
	d.flip("snapshot.1c", 50)
	must(t, s.Purge(5))
	wantHistory(t, s, 0, 1, 30)

	must(t, s.Purge(2))
	d.wantNames("log.15", "log.b", "snapshot.13", "snapshot.19", "snapshot.1c", syncMarkName)
	wantHistory(t, s, 22, 23, 30)
	if _, err := readAll(s, 21, 30); !errors.Is(err, ErrGap) {
		t.Errorf("reading below the base: got %v", err)
	}
	before := d.files()
	if err := s.Truncate(21); !errors.Is(err, replication.ErrTruncateTooFar) || !maps.Equal(before, d.files()) {
		t.Errorf("truncating into the oldest snapshot: got %v and files %q", err, d.names())
	}
	d.remove("snapshot.19")
	_, state := d.on(d.fs.Clone()).start()
	wantEntries(t, state.entries, plainLedger(30).entries)
}

func TestTruncateIntoAHoleIsTooFar(t *testing.T) {
	d := threeLogs(t)
	d.remove("log.b")
	d.plainSnapshot(20, 20)
	s, _ := d.start()
	if err := s.Truncate(15); !errors.Is(err, replication.ErrTruncateTooFar) {
		t.Fatalf("got %v", err)
	}
	wantHistory(t, s, 20, 21, 30)
}

func TestTruncateAtAZxidThatNamesNoTxn(t *testing.T) {
	d := threeLogs(t)
	s, _ := d.start()
	must(t, s.Append(batchOf(plainPayloads(epoch1+1, epoch1+3)...)))
	must(t, s.Truncate(epoch1))
	wantHistory(t, s, 0, 1, 30)
	d.wantNames("log.1", "log.15", "log.b", "snapshot.0", syncMarkName)
}

func TestReadLogStartsNearItsFirstTxn(t *testing.T) {
	const last = 3 * indexStride / plainRecord
	d := newDisk(t)
	written, _ := d.start()
	must(t, written.Append(batchOf(plainPayloads(1, last)...)))
	restarted := d.on(d.fs.Clone())
	recovered, _ := restarted.start()
	for s, d := range map[*Store]*disk{written: d, recovered: restarted} {
		d.flip("log.1", recordAt(10))
		served, err := readAll(s, last-100, last-1)
		must(t, err)
		wantEntries(t, served, plainLedger(last - 1).entries[last-100:])
		for _, bounds := range [][2]jute.Zxid{{5, 20}, {last - 1, last + 1}} {
			if _, err := readAll(s, bounds[0], bounds[1]); !errors.Is(err, ErrGap) {
				t.Errorf("reading %v: got %v, want ErrGap", bounds, err)
			}
		}
	}
}

func TestAppendAlongsideSnapshotsPurgesAndReads(t *testing.T) {
	const last = 600
	d, all := newDisk(t), plainLedger(last)
	s, _ := d.start()
	jobs := []func(replication.History) error{
		func(h replication.History) error {
			s.Roll()
			_, err := s.SaveSnapshot(all.at(h.Last()), nil)
			return err
		},
		func(replication.History) error { return s.Purge(2) },
		func(h replication.History) error {
			served, err := readAll(s, h.Base, h.Last())
			if !slices.Equal(served, all.entries[h.Base:][:len(served)]) {
				return errors.New("ReadLog visited a wrong txn")
			}
			if s.History().Base > h.Base {
				return nil
			}
			return err
		},
	}
	var workers sync.WaitGroup
	ticks := make([]chan struct{}, len(jobs))
	for i, job := range jobs {
		ticks[i] = make(chan struct{}, 1)
		workers.Go(func() {
			for range ticks[i] {
				if err := job(s.History()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for first := jute.Zxid(1); first < last; first += 10 {
		for _, tick := range ticks {
			tick <- struct{}{}
		}
		must(t, s.Append(batchOf(plainPayloads(first, first+9)...)))
	}
	for _, tick := range ticks {
		close(tick)
	}
	workers.Wait()
	_, state := d.on(d.fs.Crash(0)).start()
	wantEntries(t, state.entries, all.entries)
}

func TestLoadEpochs(t *testing.T) {
	tests := []struct {
		name, accepted, current   string // The files, if not empty. The last zxid's epoch is 3.
		wantAccepted, wantCurrent jute.Epoch
		wantErr                   string
	}{
		{name: "both missing", wantAccepted: 3, wantCurrent: 3},
		{name: "accepted missing", current: "5", wantAccepted: 5, wantCurrent: 5},
		{name: "history written before currentEpoch", accepted: "4", current: "2", wantAccepted: 4, wantCurrent: 2},
		{name: "a standalone server logged past both", accepted: "2", current: "2", wantAccepted: 3, wantCurrent: 2},
		{name: "saved by an editor", accepted: "\ufeff7\r\n", current: " 6\n", wantAccepted: 7, wantCurrent: 6},
		{name: "accepted below current", accepted: "4", current: "5", wantErr: acceptedEpochName},
		{name: "not a number", accepted: "4", current: "x", wantErr: currentEpochName},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := newDisk(t)
			d.javaSnapshot(jute.NewZxid(3, 9), &ledger{})
			for name, text := range map[string]string{acceptedEpochName: tt.accepted, currentEpochName: tt.current} {
				if text != "" {
					d.write(name, []byte(text))
				}
			}
			s, _ := d.start()
			accepted, current, err := s.LoadEpochs()
			if tt.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), tt.wantErr) {
					t.Fatalf("got %v, want an error that names %s", err, tt.wantErr)
				}
				return
			}
			if err != nil || accepted != tt.wantAccepted || current != tt.wantCurrent {
				t.Fatalf("got %d, %d, %v", accepted, current, err)
			}
			must(t, s.SetAcceptedEpoch(12))
			if text := d.read(acceptedEpochName); string(text) != "12" || len(d.read(currentEpochName)) == 0 {
				t.Errorf("files are %q", d.files())
			}
		})
	}
}

// nothing is a State that costs nothing, to show what storage itself costs.
type nothing struct{ ledger }

func (*nothing) Replay([]byte, bool) error { return nil }

func BenchmarkRecoverMillionTxns(b *testing.B) {
	s := openReal(b, Options{DataDir: b.TempDir()})
	must(b, s.Recover(&nothing{}))
	for first := jute.Zxid(1); first < 1e6; first += 1e4 {
		must(b, s.Append(batchOf(plainPayloads(first, first+1e4-1)...)))
	}
	for b.Loop() {
		must(b, s.Recover(&nothing{}))
	}
}
