package storage

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/replication"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

// killedMember has logged ten txns in epoch 1, and has then accepted epoch 2.
func killedMember(t *testing.T) *disk {
	d := newDisk(t)
	d.options.Member = true
	s, _ := d.start()
	must(t, errors.Join(s.SetAcceptedEpoch(1), s.SetCurrentEpoch(1)))
	must(t, s.Append(batchOf(plainPayloads(epoch1+1, epoch1+10)...)))
	must(t, s.SetAcceptedEpoch(2))
	return d.on(d.fs.Clone())
}

const memberLog = "log.100000001"

func (d *disk) wantDamaged(mention string) {
	d.t.Helper()
	if err := d.refusal(); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), mention) {
		d.t.Fatalf("got %v, want damage that mentions %q", err, mention)
	}
}

func TestEveryCutOfASyncedLogIsRefused(t *testing.T) {
	d := killedMember(t)
	for size := 0; size < recordAt(10)-1; size += 4 {
		cut := d.on(d.fs.Clone())
		cut.cut(memberLog, size)
		cut.wantDamaged(memberLog)
	}
}

func TestLossThatLeavesSoundFilesIsRefused(t *testing.T) {
	tests := []struct {
		name, mention string
		lose          func(*disk)
	}{
		{"the end is zeros", memberLog, func(d *disk) { d.zero(memberLog, recordAt(6), recordAt(10)) }},
		{"the end of an epoch, which Java has followed with another", memberLog, func(d *disk) {
			d.cut(memberLog, recordAt(6))
			d.javaLog(plainPayload(jute.NewZxid(2, 1)))
		}},
		{"a txn whose zxid Java's next log has borrowed", memberLog, func(d *disk) {
			d.zero(memberLog, recordAt(9)+50, recordAt(10))
			d.javaLog(undecoded(epoch1 + 10)...)
		}},
		{"the same, cut and with no mark", memberLog, func(d *disk) {
			d.cut(memberLog, recordAt(9)+50)
			d.javaLog(undecoded(epoch1 + 10)...)
			d.remove(syncMarkName)
		}},
		{"half a record, after a spell under Java", memberLog, func(d *disk) {
			d.write(acceptedEpochName, []byte("3"))
			d.cut(memberLog, recordAt(6)+50)
		}},
		{"every snapshot and log", syncMarkName, func(d *disk) {
			d.remove(memberLog)
			d.remove("snapshot.0")
		}},
		{"all but the epochs", currentEpochName, func(d *disk) {
			d.remove(memberLog)
			d.remove("snapshot.0")
			d.remove(syncMarkName)
		}},
		{"what Java logged and a start has served since", "log.10000000b", func(d *disk) {
			d.javaLog(plainPayloads(epoch1+11, epoch1+15)...)
			s, _ := d.start()
			must(d.t, s.Close())
			d.cut("log.10000000b", recordAt(2))
		}},
		{"what a truncation kept", memberLog, func(d *disk) {
			s, _ := d.start()
			must(d.t, errors.Join(s.Truncate(epoch1+8), s.Close()))
			d.cut(memberLog, recordAt(7))
		}},
		{"a leader's snapshot", syncMarkName, func(d *disk) {
			s, _ := d.start()
			must(d.t, errors.Join(s.Install(plainLedger(3)), s.Close()))
			d.remove("snapshot.3")
		}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := killedMember(t)
			tt.lose(d)
			d.wantDamaged(tt.mention)
		})
	}
}

func TestLossOfTheWholeLogDirectoryIsRefused(t *testing.T) {
	d := newDisk(t)
	d.options.LogDir = "/log"
	s, _ := d.start()
	must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
	_, err := s.SaveSnapshot(plainLedger(3), nil)
	must(t, err)
	must(t, s.Append(batchOf(plainPayloads(4, 6)...)))
	d = d.on(d.fs.Clone())
	must(t, d.open().removeFolder("/log/version-2"))
	d.on(d.fs.Clone()).wantDamaged("log.1")
}

// The last release knows no copy of the mark, and leaves it behind when it installs a snapshot.
func TestAnInstallThatLeftTheCopyOfTheMarkIsNoLoss(t *testing.T) {
	d := newDisk(t)
	d.options.LogDir = "/log"
	s, _ := d.start()
	must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
	copied := d.read(syncMarkName)
	must(t, errors.Join(s.Install(plainLedger(6)), s.removeSyncMark(), s.Close()))
	d.write(syncMarkName, copied)
	for range 2 {
		s, state := d.start()
		wantEntries(t, state.entries, plainLedger(6).entries)
		must(t, s.Close())
	}
}

func TestJavaMayTruncateWhatRookerySynced(t *testing.T) {
	for kept, truncate := range map[jute.Zxid]func(*disk){
		epoch1 + 6: func(d *disk) { d.cut(memberLog, recordAt(6)) },
		0:          func(d *disk) { d.remove(memberLog) },
	} {
		d := killedMember(t)
		d.write(acceptedEpochName, []byte("3"))
		truncate(d)
		for range 2 {
			s, state := d.start()
			_, _, err := s.LoadEpochs()
			must(t, errors.Join(err, s.Close()))
			if state.zxid != kept {
				t.Errorf("recovered through %v, want %v", state.zxid, kept)
			}
		}
	}
}

func TestInitializeAllowsAnEmptyStartAfterALoss(t *testing.T) {
	d := killedMember(t)
	d.remove(memberLog)
	d.remove("snapshot.0")
	d.write("../initialize", nil)
	for range 2 {
		s, _ := d.start()
		must(t, s.Close())
	}
}

// forbidding denies the reading of one file.
type forbidding struct {
	vfs.FS
	name string
}

func (f forbidding) Open(path string) (vfs.File, error) {
	if filepath.Base(path) == f.name {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrPermission}
	}
	return f.FS.Open(path)
}

func TestUnreadableOrMisplacedFilesAreNotDamaged(t *testing.T) {
	for _, name := range []string{"snapshot.0", memberLog, syncMarkName} {
		s := openReal(t, Options{DataDir: "/data", FS: forbidding{killedMember(t).fs, name}})
		if err := s.Recover(&ledger{}); !errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	d := killedMember(t)
	d.options.LogDir = "/elsewhere"
	if err := d.refusal(); errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// folder returns the files in a folder beside the snapshots.
func (d *disk) folder(name string) map[string]string {
	d.t.Helper()
	names, err := d.fs.List(filepath.Join(dataDir, name))
	must(d.t, err)
	files := map[string]string{}
	for _, file := range names {
		files[file] = string(d.read(filepath.Join(name, file)))
	}
	return files
}

// historyFiles returns the snapshots, the logs and the mark.
func (d *disk) historyFiles() map[string]string {
	files := d.files()
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "Epoch") })
	return files
}

// cutsOf returns the disks that a power cut or a kill would leave, before each operation of work and after it.
func (d *disk) cutsOf(work func()) (cuts []*disk) {
	cut := func(memfs.Op) error {
		for seed := range uint64(4) {
			cuts = append(cuts, d.on(d.fs.Crash(4*uint64(len(cuts))+seed)))
		}
		cuts = append(cuts, d.on(d.fs.Clone()))
		return nil
	}
	d.fs.SetHook(cut)
	work()
	d.fs.SetHook(nil)
	return append(cuts, d.on(d.fs.Crash(0)))
}

func TestPowerCutWhileDamagedFilesAreSetAside(t *testing.T) {
	for name, damage := range map[string]func(*disk){
		"a log cut between records": func(d *disk) { d.cut(memberLog, recordAt(5)) },
		"an unusable install":       func(d *disk) { d.write("install.5.10000000a", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			d := killedMember(t)
			damage(d)
			d.write(syncMarkName, d.read(syncMarkName))
			d.write(ownEpochName, d.read(ownEpochName))
			damaged, leaders := d.historyFiles(), plainLedger(3)
			s := d.open()
			if err := s.Recover(&ledger{}); !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			wantHistory(t, s, replication.NoHistory)
			cuts := d.cutsOf(func() { must(t, errors.Join(s.SetAcceptedEpoch(3), s.Install(leaders))) })
			for i, cut := range cuts {
				state := &ledger{}
				if err := cut.open().Recover(state); errors.Is(err, ErrDamaged) && i < len(cuts)-1 {
					continue
				} else if err != nil {
					t.Fatalf("cut %d: %v", i, err)
				}
				wantEntries(t, state.entries, leaders.entries)
				if aside := cut.folder("damaged.3"); !maps.Equal(aside, damaged) {
					t.Fatalf("cut %d: set aside %q", i, slices.Sorted(maps.Keys(aside)))
				}
			}
		})
	}
}

func TestOnlyTheLastDamagedFilesAreKept(t *testing.T) {
	d := newDisk(t)
	d.write("log.1", nil)
	for _, zxid := range []jute.Zxid{7, 5} {
		s := d.open()
		if err := s.Recover(&ledger{}); !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
		must(t, errors.Join(s.Install(plainLedger(zxid)), s.Close()))
		d.flip("snapshot."+formatHex(zxid), 30)
	}
	d.wantNames("damaged.5", "snapshot.5", syncMarkName)
}

func TestALeadersSnapshotSetsAStandaloneHistoryAside(t *testing.T) {
	d := newDisk(t)
	s, _ := d.start()
	must(t, s.Append(batchOf(plainPayloads(1, 3)...)))
	must(t, s.Install(&ledger{zxid: epoch1 + 7}))
	kept, err := d.fs.List(filepath.Join(dataDir, "replaced.100000007"))
	if err != nil || !slices.Contains(kept, "log.1") || !slices.Contains(kept, "snapshot.0") {
		t.Errorf("set aside %v, %v; want the log and its snapshot", kept, err)
	}
}

func TestOnlyTheNextInstallSetsAsideOnRequest(t *testing.T) {
	d := newDisk(t)
	s, _ := d.start()
	must(t, s.Install(&ledger{zxid: epoch1 + 1}))
	s.SetAsideAtInstall()
	must(t, s.Install(&ledger{zxid: epoch1 + 2}))
	must(t, s.Install(&ledger{zxid: epoch1 + 3}))
	kept, err := d.fs.List(filepath.Join(dataDir, "replaced.100000002"))
	if err != nil || !slices.Contains(kept, "snapshot.100000001") {
		t.Errorf("set aside %v, %v; want the first snapshot", kept, err)
	}
	if kept, _ := d.fs.List(filepath.Join(dataDir, "replaced.100000003")); len(kept) > 0 {
		t.Errorf("the next install set aside %v too", kept)
	}
}
