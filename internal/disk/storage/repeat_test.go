package storage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/jute"
)

// runs takes the ends of each run of txns.
func runs(ends ...jute.Zxid) (payloads [][]byte) {
	for pair := range slices.Chunk(ends, 2) {
		payloads = append(payloads, plainPayloads(pair[0], pair[1])...)
	}
	return payloads
}

func entriesOf(payloads [][]byte) (entries []entry) {
	for _, payload := range payloads {
		entries = append(entries, entryOf(payload))
	}
	return entries
}

// fourthLog is what Java logged after threeLogs, and which of those txns count.
type fourthLog struct {
	name            string
	snapshot        jute.Zxid
	logged, counted [][]byte
}

// write returns the files, and the whole history that they hold.
func (l fourthLog) write(t *testing.T) (*disk, []entry) {
	d := threeLogs(t)
	d.plainSnapshot(l.snapshot, l.snapshot)
	d.javaLog(l.logged...)
	return d, entriesOf(slices.Concat(runs(1, 30), l.counted))
}

func TestTxnsLoggedTwiceCountOnce(t *testing.T) {
	const long = 2 * indexStride / plainRecord
	tests := []fourthLog{
		{"all again, and more", 0, runs(31, 40, 31, 45), runs(31, 45)},
		{"three times", 0, runs(31, 40, 31, 35, 31, 45), runs(31, 45)},
		{"the last alone", 0, runs(31, 40, 40, 40), runs(31, 40)},
		{"two writers take turns", 0, runs(31, 35, 31, 32, 36, 40, 33, 42), runs(31, 42)},
		{"three writers take turns", 0, runs(31, 40, 31, 35, 31, 31, 36, 37, 32, 32, 38, 40, 33, 45), runs(31, 45)},
		{"first copies in the log before", 0, runs(31, 35, 25, 40), runs(31, 40)},
		{"a snapshot among them", 35, runs(31, 40, 31, 45), runs(31, 45)},
		{"a snapshot after them", 35, runs(31, 40, 31, 33, 41, 45), runs(31, 45)},
		{"a new epoch after them", 0, runs(31, 40, 31, 40, epoch1+1, epoch1+3), runs(31, 40, epoch1+1, epoch1+3)},
		{"a new epoch among them", 0, runs(31, 40, epoch1+1, epoch1+2, 31, 40, epoch1+1, epoch1+3), runs(31, 40, epoch1+1, epoch1+3)},
		{"across strides of the index", 0, runs(31, long, 31, long+long), runs(31, long+long)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d, want := tt.write(t)
			s, state := d.start()
			wantEntries(t, state.entries, want)
			if warning := fmt.Sprint(`logged twice" txns=`, len(tt.logged)-len(tt.counted), "\n"); !strings.Contains(d.logged.String(), warning) {
				t.Errorf("the log does not say %q:\n%s", warning, &d.logged)
			}

			for _, skip := range []int{int(tt.snapshot), 37, len(want) - 1} {
				served, err := readAll(s, want[skip].Zxid-1, state.zxid)
				must(t, err)
				wantEntries(t, served, want[skip:])
			}

			next := plainPayload(2*epoch1 + 1)
			must(t, s.Append(batchOf(next)))
			must(t, s.Close())
			s, state = d.start()
			wantEntries(t, state.entries, append(want, entryOf(next)))

			for _, keep := range []int{len(want), len(want) - 1, 37} {
				must(t, s.Truncate(want[keep-1].Zxid))
				must(t, s.Recover(state))
				wantEntries(t, state.entries, want[:keep])
			}
		})
	}
}

func TestOlderLogMayEndAmongRepeats(t *testing.T) {
	d := threeLogs(t)
	d.javaLog(runs(31, 40, 31, 35)...)
	d.javaLog(plainPayload(epoch1 + 1))
	s, state := d.start()
	wantEntries(t, state.entries, entriesOf(runs(1, 40, epoch1+1, epoch1+1)))
	must(t, s.Truncate(40))
	must(t, s.Recover(state))
	wantEntries(t, state.entries, plainLedger(40).entries)
}

func TestLogThatGoesBackToAnotherHistoryIsRefused(t *testing.T) {
	other := [][]byte{payloadWith(33, []byte("another txn"))}
	tests := []struct {
		name   string
		logged [][]byte
		record int
		want   string
	}{
		{"a txn differs", slices.Concat(runs(31, 40, 31, 32), other, runs(34, 45)), 10, "differ"},
		{"a txn differs at the end of the log", slices.Concat(runs(31, 40), other), 10, "differ"},
		{"a txn differs, and then comes right", slices.Concat(runs(31, 40), other, runs(31, 45)), 10, "differ"},
		{"an old epoch grows", runs(31, 40, epoch1+1, epoch1+2, 41, 41), 12, "differ"},
		{"a new epoch leaves txns out", runs(31, 40, 31, 35, epoch1+1, epoch1+2), 10, "after 0x23, through 0x28, which may never have been committed"},
		{"the newest log ends among them", runs(31, 40, 31, 35), 10, "may never"},
		{"a new epoch leaves an epoch out", runs(31, 40, epoch1+1, epoch1+2, 31, 40, 2*epoch1+1, 2*epoch1+1), 12, "may never"},
		{"a gap follows", runs(31, 40, 31, 40, 42, 42), 20, "cannot follow"},
		{"a gap follows the first few", runs(31, 40, 31, 35, 42, 42), 15, "cannot follow"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := threeLogs(t)
			d.javaLog(tt.logged...)
			got, place := d.refusal().Error(), fmt.Sprintf("log.1f, offset %d:", recordAt(tt.record))
			if !strings.Contains(got, place) || !strings.Contains(got, tt.want) {
				t.Errorf("refusal %q lacks %q or %q", got, place, tt.want)
			}
		})
	}
}
