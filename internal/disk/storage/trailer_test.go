package storage

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"testing"

	"rookery/jute"
)

// javaSections is what Java 3.9 writes after the first seal, under those settings.
func javaSections(t Trailer, state *ledger) (sections [][]byte) {
	if !t.NoDigest {
		sections = append(sections, digestSection(state))
	}
	if !t.NoZxid {
		sections = append(sections, jute.AppendInt64(nil, state.zxid))
	}
	return sections
}

func TestEachTrailerIsWrittenAsJavaWritesItAndReadUnderAnySetting(t *testing.T) {
	for _, trailer := range trailers {
		t.Run(fmt.Sprintf("%+v", trailer), func(t *testing.T) {
			state := plainLedger(25)
			theirs := threeLogs(t)
			theirs.javaSnapshot(25, state, javaSections(trailer, state)...)
			want := theirs.read("snapshot.19")
			theirs.remove("snapshot.0")
			_, recovered := theirs.start()
			wantEntries(t, recovered.entries, plainLedger(30).entries)

			ours := threeLogs(t)
			ours.options.Trailer = trailer
			s, _ := ours.start()
			_, err := s.SaveSnapshot(state, nil)
			must(t, err)
			var exported bytes.Buffer
			must(t, Export(&exported, state, trailer))
			if !bytes.Equal(ours.read("snapshot.19"), want) || !bytes.Equal(exported.Bytes(), want) {
				t.Error("the file differs from Java's")
			}
			must(t, s.Purge(1))
			wantHistory(t, s, 25, 26, 30)

			zxid, err := Import(&exported, func(sections *bufio.Reader) error { return new(ledger).Load(0, sections) })
			if named := !trailer.NoDigest || !trailer.NoZxid; err != nil || (zxid == 25) != named {
				t.Errorf("imported %v, %v", zxid, err)
			}
		})
	}
}

func TestLastZxidSaysHowFarASnapshotWithNoDigestReaches(t *testing.T) {
	d := threeLogs(t)
	d.javaSnapshot(25, plainLedger(28), jute.AppendInt64(nil, int64(28)))
	if _, state := d.on(d.fs.Clone()).start(); !slices.Equal(state.unchecked, []jute.Zxid{26, 27, 28}) {
		t.Errorf("the txns %v are taken to be in the snapshot", state.unchecked)
	}
	d.cut("log.15", recordAt(7))
	d.wantDamaged("snapshot.19")
}
