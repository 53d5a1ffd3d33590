package storage

import (
	"errors"
	"slices"
	"testing"

	"rookery/jute"
)

func TestPowerCutInASyncFromAFuzzySnapshot(t *testing.T) {
	d := threeLogs(t)
	s, _ := d.start()
	received := plainLedger(43)
	received.zxid = 40
	cuts := d.cutsOf(func() {
		must(t, errors.Join(s.BeginSync(40), s.Install(received)))
		must(t, s.Append(batchOf(plainPayloads(41, 42)...)))
		must(t, errors.Join(s.BeginSync(44), s.Append(batchOf(plainPayloads(43, 44)...)))) // A second SNAP broke off.
		must(t, errors.Join(s.EndSync(44), s.Append(batchOf(plainPayloads(45, 46)...))))
	})
	for i, cut := range cuts {
		// A txn that the snapshot holds is entered twice unless it is replayed unchecked.
		s, state := cut.start()
		if want := state.zxid; want == 30 {
			wantEntries(t, state.entries, plainLedger(30).entries)
		} else {
			wantEntries(t, state.entries, plainLedger(max(want, 43)).entries)
			if want < 44 && !s.Syncing() {
				t.Fatalf("cut %d: the sync is forgotten at %v", i, want)
			}
		}
		if state.zxid > 44 && (s.Syncing() || !slices.Equal(state.unchecked, []jute.Zxid{41, 42, 43, 44})) {
			t.Fatalf("cut %d: the txns %v went unchecked", i, state.unchecked)
		}
	}
}
