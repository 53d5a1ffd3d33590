package storage

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

const epoch1 jute.Zxid = 1 << 32

// threeLogs holds txns 1 to 30, ten to a file, after an empty snapshot.
func threeLogs(t *testing.T) *disk {
	d := newDisk(t)
	d.plainSnapshot(0, 0)
	for first := jute.Zxid(1); first < 30; first += 10 {
		d.javaLog(plainPayloads(first, first+9)...)
	}
	return d
}

func TestRecoveryRepairs(t *testing.T) {
	tests := []struct {
		name   string
		damage func(*disk)
		last   jute.Zxid
		logged string
	}{
		{"last record cut short", func(d *disk) { d.cut("log.15", recordAt(10)-30) }, 29, "torn write"},
		{"last record cut in its length", func(d *disk) { d.cut("log.15", recordAt(9)+10) }, 29, "torn write"},
		{"last record without its end mark", func(d *disk) { d.zero("log.15", recordAt(10)-1, recordAt(10)) }, 29, "torn write"},
		{"last record half zeros", func(d *disk) { d.zero("log.15", recordAt(10)-90, recordAt(10)) }, 29, "torn write"},
		{"a sector of the last write lost", func(d *disk) { d.zero("log.15", 1024, 1536) }, 25, "torn write"},
		{"the first sector of the last write lost", func(d *disk) { d.zero("log.15", recordAt(3), 1024) }, 23, "torn write"},
		{"the header's sector lost", func(d *disk) { d.zero("log.15", 0, 512) }, 20, "empty txn log"},
		{"empty newest log", func(d *disk) { d.write("log.1f", nil) }, 30, "empty txn log"},
		{"newest log of zeros", func(d *disk) { d.write("log.1f", make([]byte, padding)) }, 30, "empty txn log"},
		{"newest log with half a header", func(d *disk) { d.write("log.1f", []byte(logHeader[:6])) }, 30, "empty txn log"},
		{"header and no records", func(d *disk) { d.write("log.1f", []byte(logHeader)) }, 30, "empty txn log"},
		{"torn older log whose txn comes again in the next", func(d *disk) {
			d.javaLog(plainPayloads(11, 21)...)
			d.cut("log.b", recordAt(11)-30)
		}, 30, "torn write"},
		{"half-written snapshot that the logs cover", func(d *disk) {
			d.plainSnapshot(25, 27)
			d.cut("snapshot.19", 100)
		}, 30, "unusable snapshot"},
		{"snapshot with a flipped byte that the logs cover", func(d *disk) {
			d.plainSnapshot(30, 30)
			d.flip("snapshot.1e", 100)
		}, 30, "unusable snapshot"},
		{"half-received snapshot under Java's temporary name", func(d *disk) {
			d.write("snapshot.ff.tmp", []byte(snapshotHeader))
		}, 30, "unusable snapshot"},
		{"hole that a snapshot bridges", func(d *disk) {
			d.remove("log.b")
			d.plainSnapshot(20, 20)
		}, 30, "recovered"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := threeLogs(t)
			tt.damage(d)
			s, state := d.start()
			wantEntries(t, state.entries, plainLedger(tt.last).entries)
			if !strings.Contains(d.logged.String(), tt.logged) {
				t.Errorf("the log does not mention %q:\n%s", tt.logged, &d.logged)
			}
			must(t, s.Append(batchOf(plainPayload(tt.last+1))))
			must(t, s.Close())
			_, state = d.start()
			wantEntries(t, state.entries, plainLedger(tt.last+1).entries)
		})
	}
}

func TestRecoveryRefuses(t *testing.T) {
	at := func(name string, offset int) string { return fmt.Sprintf("%s, offset %d:", name, offset) }
	tests := []struct {
		name   string
		damage func(*disk)
		want   string
	}{
		{"wrong checksum in the last record", func(d *disk) { d.flip("log.15", recordAt(9)+99) }, at("log.15", recordAt(9))},
		{"absurd length in the last record", func(d *disk) { d.flip("log.15", recordAt(9)+8) }, at("log.15", recordAt(9))},
		{"no end mark in the middle", func(d *disk) { d.zero("log.15", recordAt(4)-1, recordAt(4)) }, at("log.15", recordAt(3))},
		{"zero length in the middle", func(d *disk) { d.zero("log.15", recordAt(3), recordAt(3)+12) }, at("log.15", recordAt(3))},
		{"garbage over a length and its txn", func(d *disk) {
			d.edit("log.15", func(p []byte) { copy(p[recordAt(3)+8:], "\x01garbage garbage") })
		}, at("log.15", recordAt(3))},
		{"bytes missing in the middle", func(d *disk) {
			d.write("log.15", slices.Delete(d.read("log.15"), recordAt(3)+50, recordAt(3)+70))
		}, at("log.15", recordAt(3))},
		{"record missing in the middle", func(d *disk) {
			d.write("log.15", slices.Delete(d.read("log.15"), recordAt(3), recordAt(4)))
		}, at("log.15", recordAt(3))},
		{"log that begins with a repeat", func(d *disk) { d.javaLog(plainPayloads(20, 30)...); d.remove("log.15") }, at("log.14", recordAt(0))},
		{"sector lost further back than one write", func(d *disk) {
			d.javaLog(plainPayload(31), plainPayload(32), plainPayload(33), payloadWith(34, slices.Repeat([]byte{1}, maxUnsynced)))
			d.zero("log.1f", recordAt(1), 512)
		}, at("log.1f", recordAt(1))},
		{"sector lost in an older log", func(d *disk) { d.zero("log.b", 1024, 1536) }, at("log.b", recordAt(5))},
		{"older log cut in a record", func(d *disk) { d.cut("log.b", recordAt(7)+50) }, at("log.b", recordAt(7))},
		{"older log cut between records", func(d *disk) { d.cut("log.b", recordAt(7)) }, fmt.Sprint("log.b, whose txns end at offset ", recordAt(7))},
		{"older log cut before a new epoch", func(d *disk) {
			d.javaLog(plainPayload(epoch1 + 1))
			d.cut("log.15", recordAt(7)+50)
		}, at("log.15", recordAt(7))},
		{"older log empty", func(d *disk) { d.write("log.b", nil) }, at("log.b", 0)},
		{"older log of zeros", func(d *disk) { d.write("log.b", make([]byte, padding)) }, at("log.b", 0)},
		{"log missing", func(d *disk) { d.remove("log.b") }, at("log.15", 0)},
		{"first log missing", func(d *disk) { d.remove("log.1") }, at("log.b", 0)},
		{"log missing before an empty one", func(d *disk) { d.remove("log.15"); d.write("log.1f", nil) }, at("log.1f", 0)},
		{"epoch that does not start at one", func(d *disk) { d.javaLog(plainPayload(epoch1 + 2)) }, at("log.100000002", 0)},
		{"log under another name", func(d *disk) { d.write("log.1f", d.read("log.b")) }, at("log.1f", recordAt(0))},
		{"log with a suffix", func(d *disk) { d.write("log.15.fixed", d.read("log.15")) }, "log.15.fixed"},
		{"logs and no snapshot", func(d *disk) { d.remove("snapshot.0") }, "snapshot.trust.empty"},
		{"no usable snapshot", func(d *disk) { d.flip("snapshot.0", 30) }, "snapshot.0"},
		{"unusable snapshot beyond the logs", func(d *disk) { d.write("snapshot.20", nil) }, "snapshot.20"},
		{"unusable snapshot that the logs step over", func(d *disk) {
			d.write("snapshot.100000000", nil)
			d.javaLog(plainPayload(epoch1 + 1))
		}, "snapshot.100000000"},
		{"fuzzy snapshot that ends beyond the logs", func(d *disk) { d.plainSnapshot(28, 32) }, "snapshot.1c"},
		{"unusable pending install", func(d *disk) { d.write("install.5.1e", nil) }, "install.5.1e"},
		{"logs among the snapshots", func(d *disk) { d.options.LogDir = "/logs" }, "log.1 is in the wrong directory"},
		{"snapshots among the logs", func(d *disk) { d.options.DataDir, d.options.LogDir = "/new", "/data" }, "snapshot.0 is in the wrong directory"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := threeLogs(t)
			d.write("unfinished.5.1", nil)
			tt.damage(d)
			if err := d.refusal(); !strings.Contains(err.Error(), tt.want) {
				t.Errorf("refusal %q does not contain %q", err, tt.want)
			}
		})
	}
}

// The values are zeros, so without the sync mark a record could pass for torn.
func TestEveryChangedByteOfASyncedLogIsRefused(t *testing.T) {
	d := newDisk(t)
	s, _ := d.start()
	must(t, s.Append(batchOf(plainPayload(1), payloadWith(2, make([]byte, 2*vfs.SectorSize)), plainPayload(3))))
	size := recordAt(2) + minRecordSize + 2*vfs.SectorSize
	for offset := range size {
		if offset >= magicSize && offset < len(logHeader) {
			continue
		}
		killed := d.on(d.fs.Clone())
		killed.flip("log.1", offset)
		var damage *DamageError
		if err := killed.refusal(); !errors.As(err, &damage) || damage.Offset > int64(offset) {
			t.Fatalf("byte %d: %v", offset, err)
		}
	}
}

func TestSyncMarkTellsDamageFromATornWrite(t *testing.T) {
	tests := map[string]func(*disk){
		"synced sector zeroed": func(d *disk) { d.zero("log.1", 512, 1024) },
		"newest log missing":   func(d *disk) { d.remove("log.1") },
	}
	for name, damage := range tests {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			s, _ := d.start()
			must(t, s.Append(batchOf(plainPayloads(1, 10)...)))
			d = d.on(d.fs.Clone())
			damage(d)
			if err := d.refusal(); !strings.Contains(err.Error(), "log.1") {
				t.Errorf("refusal %q does not name the log", err)
			}
			d.remove(syncMarkName)
			if _, state := d.start(); state.zxid > 2 {
				t.Errorf("recovered through %v, past the damage", state.zxid)
			}
		})
	}
}

func TestJavaTornRecordBeforeANewEpoch(t *testing.T) {
	d := threeLogs(t)
	d.zero("log.15", recordAt(9)+50, recordAt(10))
	d.javaLog(plainPayloads(epoch1+1, epoch1+2)...)
	s, _ := d.start()
	wantHistory(t, s, 0, 1, 29, epoch1+1, epoch1+2)
}

// wantHistory takes the base, then the ends of each span.
func wantHistory(t *testing.T, s *Store, base jute.Zxid, ends ...jute.Zxid) {
	t.Helper()
	var spans []replication.Span
	for pair := range slices.Chunk(ends, 2) {
		spans = append(spans, replication.Span{First: pair[0], Last: pair[1]})
	}
	if got := s.History(); got.Base != base || !slices.Equal(got.Spans, spans) {
		t.Errorf("history is %v, want {%v %v}", got, base, spans)
	}
}

func TestSnapshotTrailers(t *testing.T) {
	fuzzy, exact := plainLedger(28), plainLedger(25)
	tests := []struct {
		name       string
		state      *ledger
		sections   [][]byte
		base       jute.Zxid
		checkedAt  []jute.Zxid
		uncheckedN int
	}{
		{"exact", exact, [][]byte{digestSection(exact)}, 25, []jute.Zxid{25}, 0},
		{"fuzzy", fuzzy, [][]byte{digestSection(fuzzy)}, 28, []jute.Zxid{28}, 3},
		{"with the last zxid of 3.9", fuzzy, [][]byte{digestSection(fuzzy), jute.AppendInt64(nil, int64(28))}, 28, []jute.Zxid{28}, 3},
		{"digest of zxid 0", exact, [][]byte{digestSection(&ledger{})}, 25, nil, 0},
		{"no digest, so it may be fuzzy to any extent", fuzzy, nil, 30, nil, 5},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := threeLogs(t)
			d.javaSnapshot(25, tt.state, tt.sections...)
			s, state := d.start()
			wantEntries(t, state.entries, plainLedger(30).entries)
			if base := s.History().Base; base != tt.base || !slices.Equal(state.checkedAt, tt.checkedAt) || len(state.unchecked) != tt.uncheckedN {
				t.Errorf("base %v, digest checked at %v, txns unchecked %v", base, state.checkedAt, state.unchecked)
			}
			must(t, s.Truncate(26))
			must(t, s.Recover(state))
			wantEntries(t, state.entries, plainLedger(26).entries)
		})
	}
}

func TestSnapshotDigestYieldsOnlyToThatOfTheVeryNextTxn(t *testing.T) {
	set := func(zxid jute.Zxid) []byte {
		return payloadWith(zxid, (&txn.Op{Type: jute.OpSetData, Path: []byte("/a"), Version: 1}).Append(nil))
	}
	tests := map[string]struct {
		next      [][]byte
		checkedAt []jute.Zxid
	}{
		"next txn has a digest":        {[][]byte{txn.AppendDigest(set(31), 1)}, nil},
		"next txn has none":            {[][]byte{set(31)}, []jute.Zxid{30}},
		"next txn is in a new epoch":   {[][]byte{txn.AppendDigest(set(epoch1+1), 1)}, []jute.Zxid{30}},
		"history ends with the digest": {nil, []jute.Zxid{30}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			d := threeLogs(t)
			d.javaSnapshot(25, plainLedger(30), digestSection(plainLedger(30)))
			if tt.next != nil {
				d.javaLog(tt.next...)
			}
			if _, state := d.start(); !slices.Equal(state.checkedAt, tt.checkedAt) || len(state.unchecked) != 5 {
				t.Errorf("digest checked at %v, want %v; txns unchecked %v, want 26 to 30", state.checkedAt, tt.checkedAt, state.unchecked)
			}
		})
	}
}

func TestSnapshotNamedAfterAnEpochsStart(t *testing.T) {
	d := threeLogs(t)
	d.javaSnapshot(epoch1, plainLedger(30), digestSection(plainLedger(30)))
	s, _ := d.start()
	wantHistory(t, s, epoch1)
	must(t, s.Append(batchOf(plainPayload(epoch1+1))))
	must(t, s.Close())
	s, _ = d.start()
	wantHistory(t, s, epoch1, epoch1+1, epoch1+1)
}

func TestStandaloneCounterCarriesIntoTheEpoch(t *testing.T) {
	d := newDisk(t)
	s, _ := d.start()
	must(t, s.Install(&ledger{zxid: epoch1 - 3}))
	must(t, s.Append(batchOf(plainPayloads(epoch1-2, epoch1+1)...)))
	must(t, s.Close())
	s, state := d.start()
	wantHistory(t, s, epoch1-3, epoch1-2, epoch1-1, epoch1, epoch1+1)
	served, err := readAll(s, epoch1-3, epoch1+1)
	must(t, err)
	wantEntries(t, served, state.entries)
}

func TestEveryCutOrChangedSnapshotIsSkipped(t *testing.T) {
	for compression := range codecs {
		d := threeLogs(t)
		d.options.Compression = compression
		s, _ := d.start()
		size, err := s.SaveSnapshot(plainLedger(3), nil)
		must(t, err)
		name := strings.TrimSuffix("snapshot.3."+compression, ".")
		if got := len(d.read(name)); got != int(size) {
			t.Errorf("%s has %d bytes, reported %d", name, got, size)
		}
		for offset := range int(size) {
			for _, damage := range []func(*disk, string, int){(*disk).flip, (*disk).cut} {
				damaged := d.on(d.fs.Clone())
				damage(damaged, name, offset)
				_, state := damaged.start()
				wantEntries(t, state.entries, plainLedger(30).entries)
			}
		}
	}
}

func TestTrustEmpty(t *testing.T) {
	d := threeLogs(t)
	d.remove("snapshot.0")
	d.options.TrustEmpty = true
	s, _ := d.start()
	must(t, s.Close())
	d.options.TrustEmpty = false
	_, state := d.start()
	wantEntries(t, state.entries, plainLedger(30).entries)
}

func TestNoAutoCreate(t *testing.T) {
	d := newDisk(t)
	d.options.NoAutoCreate = true
	if err := d.refusal(); !errors.Is(err, ErrNoDatabase) {
		t.Fatalf("got %v, want ErrNoDatabase", err)
	}

	synced := d.on(d.fs.Clone()).open()
	if err := synced.Recover(&ledger{}); !errors.Is(err, ErrNoDatabase) {
		t.Fatalf("got %v, want ErrNoDatabase", err)
	}
	wantHistory(t, synced, replication.NoHistory)
	if accepted, current, err := synced.LoadEpochs(); accepted != 0 || current != 0 || err != nil {
		t.Errorf("epochs are %d and %d, %v", accepted, current, err)
	}
	if err := synced.Append(batchOf(plainPayload(1))); err == nil {
		t.Error("logged a txn with no snapshot before it")
	}
	must(t, synced.Install(plainLedger(4)))
	must(t, synced.Append(batchOf(plainPayload(5))))

	d.write("../initialize", nil)
	s, _ := d.start()
	must(t, s.Close())
	d.remove("snapshot.0")
	if err := d.refusal(); !errors.Is(err, ErrNoDatabase) {
		t.Fatalf("second empty start: got %v, want ErrNoDatabase", err)
	}
}

func TestPendingInstallThatJavaOvertookIsDropped(t *testing.T) {
	d := threeLogs(t)
	d.plainSnapshot(5, 5)
	d.write("install.5.14", d.read("snapshot.5"))
	_, state := d.start()
	wantEntries(t, state.entries, plainLedger(30).entries)
	d.wantNames("log.1", "log.15", "log.b", "snapshot.0", "snapshot.5", syncMarkName)
}
