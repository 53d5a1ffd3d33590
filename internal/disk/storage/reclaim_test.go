package storage

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"rookery/jute"
)

// With the newest snapshot spoiled, an older one must lead to the whole history or to a refusal.
func TestPowerCutInAReclaimLeavesNoHoleUnseen(t *testing.T) {
	for last, wantLogs := range map[jute.Zxid][]string{
		epoch1 + 2: {"log.100000001", "log.100000004", "log.15"},
		epoch1 + 5: {"log.100000004"},
	} {
		d := threeLogs(t)
		d.javaLog(plainPayloads(epoch1+1, epoch1+3)...)
		d.javaLog(plainPayloads(epoch1+4, epoch1+6)...)
		s, whole := d.start()
		_, err := s.SaveSnapshot(whole.at(last), nil)
		must(t, errors.Join(err, d.fs.Mkdir(dataDir+"/damaged.1")))
		d.write("damaged.1/log.1", nil)
		newest := "snapshot." + formatHex(last)
		for _, cut := range d.cutsOf(func() { must(t, s.Reclaim()) }) {
			_, state := cut.on(cut.fs.Clone()).start()
			wantEntries(t, state.entries, whole.entries)
			cut.flip(newest, 50)
			if err := cut.open().Recover(state); err == nil {
				wantEntries(t, state.entries, whole.entries)
			}
		}
		d.wantNames(append(wantLogs, "snapshot.0", newest, syncMarkName)...)
	}
}

func TestAPurgeSparesWhatALearnerIsFedAndAReclaimDoesNot(t *testing.T) {
	const last = 3 * readBufferSize / plainRecord
	d := newDisk(t)
	s, _ := d.start()
	for _, payloads := range [][][]byte{plainPayloads(1, last-2), plainPayloads(last-1, last-1), plainPayloads(last, last)} {
		s.Roll()
		must(t, s.Append(batchOf(payloads...)))
	}
	_, err := s.SaveSnapshot(plainLedger(last), nil)
	must(t, err)
	readDuring := func(work func() error) error {
		return s.ReadLog(0, last, func(zxid jute.Zxid, _ []byte) error {
			if zxid == 1 {
				return work()
			}
			return nil
		})
	}
	must(t, readDuring(func() error { return s.Purge(1) }))
	if err := readDuring(s.Reclaim); !errors.Is(err, fs.ErrClosed) || slices.Contains(d.names(), "log.1") {
		t.Errorf("the read ended with %v, and the files are %q", err, d.names())
	}
}
