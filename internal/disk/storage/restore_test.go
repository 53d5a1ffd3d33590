package storage

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"rookery/jute"
)

func restoredAt(epoch jute.Epoch) *ledger {
	backup := plainLedger(3)
	backup.zxid = jute.NewZxid(epoch, 7)
	return backup
}

func TestPowerCutInARestore(t *testing.T) {
	for _, logDir := range []string{"/data", "/log"} {
		d := newDisk(t)
		d.options.Member, d.options.LogDir = true, logDir
		s, old := d.start()
		must(t, errors.Join(s.SetAcceptedEpoch(4), s.Append(batchOf(plainPayloads(1, 10)...)), s.Close()))
		s = d.open()
		if last, err := s.LastEpoch(); last != 4 || err != nil {
			t.Fatalf("the last epoch is %d, %v", last, err)
		}
		restored := restoredAt(5)
		cuts := d.cutsOf(func() { must(t, s.Restore(restored)) })
		for i, cut := range cuts {
			s, state := cut.start()
			done := i == len(cuts)-1
			if state.zxid != restored.zxid && !done {
				wantEntries(t, state.entries, plainLedger(10).entries)
				continue
			}
			wantEntries(t, state.entries, restored.entries)
			incomplete, _ := s.Incomplete()
			accepted, current, err := s.LoadEpochs()
			if !incomplete || accepted != 5 || (done && current != 5) || err != nil {
				t.Fatalf("cut %d: incomplete is %v, and the epochs are %d and %d, %v", i, incomplete, accepted, current, err)
			}
			aside, err := OpenOffline(cut.fs, SetAsideBy("/data", restored.zxid), SetAsideBy(logDir, restored.zxid))
			must(t, err)
			must(t, aside.Rehearse(old))
			wantEntries(t, old.entries, plainLedger(10).entries)
		}
	}
}

func TestThreeRestoresCanBeUndone(t *testing.T) {
	d := threeLogs(t)
	d.flip("log.b", 100)
	damaged, s := d.files(), d.open()
	must(t, s.Restore(restoredAt(1)))
	if aside := d.folder("replaced.100000007"); !maps.Equal(aside, damaged) {
		t.Errorf("set aside %q", slices.Sorted(maps.Keys(aside)))
	}
	must(t, errors.Join(s.Restore(restoredAt(2)), s.Restore(restoredAt(3)), s.Restore(restoredAt(4))))
	d.wantNames("replaced.200000007", "replaced.300000007", "replaced.400000007", "snapshot.400000007", syncMarkName)
}
