package storage

import (
	"slices"
	"strings"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

func failure(zxid jute.Zxid, code jute.Code) [][]byte {
	header := txn.Header{Session: 1, Zxid: zxid, Time: 1, Type: jute.OpError}
	return [][]byte{jute.AppendInt32(header.Append(nil), code)}
}

func undecoded(zxid jute.Zxid) [][]byte { return failure(zxid, jute.MarshallingError) }

func TestErrorThatBorrowsAZxidIsPassedOver(t *testing.T) {
	owned := slices.Concat(undecoded(31), runs(32, 40))
	tests := []fourthLog{
		{"within a log", 0, slices.Concat(runs(31, 35), undecoded(35), undecoded(35), runs(36, 40)), runs(31, 40)},
		{"at its end", 0, slices.Concat(runs(31, 40), undecoded(40)), runs(31, 40)},
		{"at its start", 0, slices.Concat(undecoded(30), undecoded(30), runs(31, 40)), runs(31, 40)},
		{"alone in it", 0, undecoded(30), nil},
		{"at its start, just after the snapshot", 29, slices.Concat(undecoded(30), runs(31, 40)), runs(31, 40)},
		{"alone in it, just after the snapshot", 29, undecoded(30), nil},
		{"at its start, with the snapshot's zxid", 30, slices.Concat(undecoded(30), runs(31, 40)), runs(31, 40)},
		{"an error with a zxid of its own counts", 30, owned, owned},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d, want := tt.write(t)
			s, state := d.start()
			wantEntries(t, state.entries, want)
			served, err := readAll(s, tt.snapshot, state.zxid)
			must(t, err)
			wantEntries(t, served, want[tt.snapshot:])

			next := plainPayload(state.zxid + 1)
			must(t, s.Append(batchOf(next)))
			must(t, s.Purge(1))
			must(t, s.Close())
			s, state = d.start()
			wantEntries(t, state.entries, append(want, entryOf(next)))

			must(t, s.Truncate(30))
			must(t, s.Recover(state))
			wantEntries(t, state.entries, want[:30])
		})
	}
}

func TestNoOtherTxnMayBorrowAZxid(t *testing.T) {
	for name, stray := range map[string][][]byte{
		"another error": failure(40, jute.NoNode),
		"an older zxid": undecoded(39),
		"a change":      {payloadWith(40, []byte("another txn"))},
	} {
		t.Run(name, func(t *testing.T) {
			d := threeLogs(t)
			d.javaLog(slices.Concat(runs(31, 40), stray, runs(41, 45))...)
			if got := d.refusal().Error(); !strings.Contains(got, "differ") {
				t.Errorf("refusal %q", got)
			}
		})
	}
}
