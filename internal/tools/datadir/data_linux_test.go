package datadir

import (
	"hash/adler32"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// history is a dataDir in which each txn has created one znode, named after its zxid.
type history struct {
	t   *testing.T
	dir string
}

// newHistory writes one log for each run of zxids, and a snapshot at one zxid.
func newHistory(t *testing.T, snapshotAt jute.Zxid, runs ...span) history {
	h := history{t, t.TempDir()}
	for _, run := range runs {
		store, err := storage.Open(storage.Options{DataDir: h.dir, PreAllocBytes: 1024, Logger: slog.New(slog.DiscardHandler)})
		h.must(err)
		s := newState()
		h.must(store.Recover(s))
		for zxid := run.first; zxid <= run.last; zxid++ {
			x := txn.Txn{Header: txn.Header{Session: 1, Zxid: zxid, Time: int64(zxid), Type: jute.OpCreate}, Ops: []txn.Op{
				{Type: jute.OpCreate, Path: []byte("/" + zxid.String()), Data: []byte("value"), ACL: tree.OpenACL.Encoded, Version: int32(s.Tree().Len())},
			}}
			s.Tree().Apply(&x, new(tree.Effects))
			batch := txn.NewBatch()
			batch.Add(zxid, txn.AppendDigest(x.Ops[0].Append(x.Append(nil)), s.Tree().Digest()))
			h.must(store.Append([]*txn.Batch{batch}))
			if zxid == snapshotAt {
				h.must(s.Save(func(view storage.Snapshot) error {
					_, err := store.SaveSnapshot(view, nil)
					return err
				}))
			}
		}
		h.must(store.Close())
	}
	return h
}

func (h history) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h history) path(name string) string { return filepath.Join(h.dir, "version-2", name) }

func (h history) edit(name string, change func([]byte) []byte) {
	content, err := os.ReadFile(h.path(name))
	h.must(err)
	h.must(os.WriteFile(h.path(name), change(content), 0o600))
}

// spoil flips a byte of the record that created a znode.
func (h history) spoil(name string, zxid jute.Zxid) {
	h.edit(name, func(b []byte) []byte {
		b[strings.Index(string(b), "/"+zxid.String())] ^= 1
		return b
	})
}

func (h history) open() *Source {
	s, err := Open(h.t.Context(), Options{Path: h.dir})
	h.must(err)
	return s
}

func (h history) verify() (string, error) {
	var out strings.Builder
	err := h.open().Verify(&out)
	return out.String(), err
}

func TestVerifyFindsAnyFlippedByte(t *testing.T) {
	h := newHistory(t, 1, span{first: 1, last: 1}, span{first: 2, last: 3})
	if out, err := h.verify(); err != nil || !strings.Contains(out, "would start at 0x3") {
		t.Fatalf("the sound files: %v\n%s", err, out)
	}
	// One checksum covers all of a snapshot, so a sample of its bytes will do.
	for name, step := range map[string]int64{"log.1": 1, "log.2": 1, "snapshot.1": 13} {
		if strings.HasPrefix(name, "log") {
			h.edit(name, func(b []byte) []byte { return append(b, make([]byte, 20)...) })
		}
		info, err := os.Stat(h.path(name))
		h.must(err)
		for at := info.Size() - 1; at >= 0; at -= step {
			mask := []byte{0x01, 0x42, 0x80}[at%3]
			flip := func(b []byte) []byte { b[at] ^= mask; return b }
			h.edit(name, flip)
			if out, err := h.verify(); err == nil || !strings.Contains(out, "BAD  "+h.path(name)) {
				t.Fatalf("%s with byte %d flipped: %v\n%s", name, at, err, out)
			}
			h.edit(name, flip)
		}
	}
}

func TestRepair(t *testing.T) {
	const epoch2 = 2 << 32
	tests := []struct {
		name   string
		damage func(history)
		at     jute.Zxid
		kept   jute.Zxid
		losses []string
	}{
		{"sound files", func(history) {}, Newest, epoch2 + 2, []string{"no txn."}},
		{"going back", func(history) {}, 2, 2, []string{"9 txns, 0x3 to 0x200000002 (intact"}},
		{"a record that the snapshot covers", func(h history) { h.spoil("log.1", 2) }, Newest, epoch2 + 2, []string{"no txn."}},
		{"a snapshot that the logs cover", func(h history) { h.spoil("snapshot.3", 2) }, Newest, epoch2 + 2, []string{"no txn."}},
		{"every snapshot", func(h history) {
			h.spoil("snapshot.3", 2)
			h.must(os.Remove(h.path("snapshot.0")))
		}, Newest, epoch2 + 2, []string{"no txn."}},
		{"a log's header", func(h history) {
			h.edit("log.6", func(b []byte) []byte { b[0] = 0; return b })
		}, Newest, epoch2 + 2, []string{"no txn."}},
		{"a record in the middle", func(h history) { h.spoil("log.6", 7) }, Newest, 6,
			[]string{"what is damaged", "txn 0x7 (not readable", "4 txns, 0x8 to 0x200000002 (intact"}},
		{"a record's length", func(h history) {
			h.edit("log.6", func(b []byte) []byte { b[16+9]++; return b })
		}, Newest, 5, []string{"what is damaged", "txn 0x6 (not readable", "5 txns, 0x7 to 0x200000002 (intact"}},
		{"the last record of an epoch", func(h history) { h.spoil("log.6", 9) }, Newest, 8,
			[]string{"what is damaged", "2 txns, 0x200000001 to 0x200000002 (intact"}},
		{"the newest log is missing", func(h history) { h.must(os.Remove(h.path("log.200000001"))) }, Newest, 9,
			[]string{"any txns of earlier epochs after 0x9", "2 txns, 0x200000001 to 0x200000002 (not readable"}},
		{"a leader's snapshot that the logs step over", func(h history) {
			h.must(os.Rename(h.path("log.6"), h.path("snapshot.9")))
		}, Newest, 5, []string{"any txns after 0x5, through 0x9, that only", "2 txns, 0x200000001 to 0x200000002 (intact"}},
		{"the logs are elsewhere", func(h history) {
			for _, name := range []string{"log.1", "log.6", "log.200000001", "synced"} {
				h.must(os.Remove(h.path(name)))
			}
		}, Newest, 3, []string{"any later txns"}},
		{"a log and the snapshot over it", func(h history) {
			h.spoil("snapshot.3", 2)
			h.must(os.Remove(h.path("log.1")))
		}, Newest, 0, []string{"5 txns, 0x1 to 0x5 (not readable", "6 txns, 0x6 to 0x200000002 (intact"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			runs := []span{{first: 1, last: 5}, {first: 6, last: 9}, {first: epoch2 + 1, last: epoch2 + 2}}
			h := newHistory(t, 3, runs...)
			tt.damage(h)
			before, _ := h.verify()
			repaired := history{t, filepath.Join(t.TempDir(), "new")}
			var out strings.Builder
			h.must(h.open().Repair(&out, RepairOptions{OutDir: repaired.dir, At: tt.at}))

			losses := strings.Split(out.String(), "Gives up ")[1:]
			if !slices.EqualFunc(losses, tt.losses, strings.HasPrefix) {
				t.Errorf("want the losses %q in:\n%s", tt.losses, &out)
			}
			if report, err := repaired.verify(); err != nil {
				t.Fatalf("%v\n%s", err, report)
			}
			state, err := Load(t.Context(), Options{Path: repaired.dir}, Moment{})
			h.must(err)
			got := state.Tree
			want, err := newHistory(t, 3, runs...).open().stateAt(tt.kept)
			h.must(err)
			if got.Digest() != want.Tree().Digest() || got.Zxid().Epoch() <= 2 {
				t.Errorf("the result is at %v with %d znodes; want the state of %v in a new epoch", got.Zxid(), got.Len(), tt.kept)
			}
			if after, _ := h.verify(); after != before {
				t.Errorf("the originals were:\n%sand are:\n%s", before, after)
			}
			if err := h.open().Repair(&out, RepairOptions{OutDir: h.dir, At: Newest}); err == nil {
				t.Error("a repair wrote into a directory that exists")
			}
		})
	}
}

func TestVerifyFindsMissingTxns(t *testing.T) {
	const epoch2 = 2 << 32
	for missing, want := range map[string]string{
		"log.3": "txn 0x5 cannot follow 0x2",
		"log.5": "txns are missing between 0x4 and 0x200000001", // The zxids show no gap.
	} {
		h := newHistory(t, 0, span{first: 1, last: 2}, span{first: 3, last: 4}, span{first: 5, last: 6}, span{first: epoch2 + 1, last: epoch2 + 1})
		h.must(os.Remove(h.path(missing)))
		if out, err := h.verify(); err == nil || !strings.Contains(out, want) {
			t.Errorf("without %s, want %q: %v\n%s", missing, want, err, out)
		}
	}
}

// claimed is a tree under another's zxid and digest.
type claimed struct {
	storage.Snapshot
	as *rebuild.Tree
}

func (c claimed) Zxid() jute.Zxid    { return c.as.Tree().Zxid() }
func (c claimed) Digest() txn.Digest { return c.as.Tree().Digest() }

func TestSnapshotMayHoldTheNextTxnButLackNone(t *testing.T) {
	for holds, sound := range map[jute.Zxid]bool{2: false, 3: true, 4: true} {
		h := newHistory(t, 0, span{first: 1, last: 5})
		named, err := h.open().stateAt(3)
		h.must(err)
		held, err := h.open().stateAt(holds)
		h.must(err)
		h.must(writeFile(h.path("snapshot.3"), func(w io.Writer) error {
			return held.Save(func(view storage.Snapshot) error { return storage.Export(w, claimed{view, named}, storage.Trailer{}) })
		}))

		if out, err := h.verify(); (err == nil) != sound || strings.Contains(out, "ok   "+h.path("snapshot.3")) != sound {
			t.Errorf("snapshot.3 holds the txns through %v, and verify says %v:\n%s", holds, err, out)
		}
		var out strings.Builder
		h.must(h.open().Repair(&out, RepairOptions{At: 4}))
		if strings.Contains(out.String(), "Warning") == sound {
			t.Errorf("snapshot.3 holds the txns through %v, and repair says:\n%s", holds, &out)
		}
	}
}

func TestVerifyCountsTxnsLoggedTwice(t *testing.T) {
	const logHeader = 16
	h := newHistory(t, 0, span{first: 1, last: 3}, span{first: 4, last: 4})
	h.edit("log.1", func(b []byte) []byte { return append(b, b[logHeader:]...) })
	if out, err := h.verify(); err != nil || !strings.Contains(out, "3 txns, 0x1 to 0x3, and 3 logged again") || !strings.Contains(out, "would start at 0x4") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLogMayBeNamedAfterABorrowedZxid(t *testing.T) {
	h := newHistory(t, 2, span{first: 1, last: 3}, span{first: 4, last: 5})
	h.beginWithAnError("log.4", 3)

	if out, err := h.verify(); err != nil || !strings.Contains(out, "would start at 0x5") {
		t.Errorf("%v\n%s", err, out)
	}
	rebuilt, err := h.open().stateAt(5)
	h.must(err)
	want, err := newHistory(t, 2, span{first: 1, last: 5}).open().stateAt(5)
	h.must(err)
	if rebuilt.Tree().Digest() != want.Tree().Digest() {
		t.Errorf("rebuilt %v, want %v", describe(rebuilt.Tree()), describe(want.Tree()))
	}
}

// Txn 3 is lost, and the next log begins with an error under its zxid, which the zxids cannot tell from txn 3 itself.
func TestTheDigestShowsALossThatABorrowedZxidHides(t *testing.T) {
	h := newHistory(t, 0, span{first: 1, last: 2}, span{first: 3, last: 3}, span{first: 4, last: 5})
	h.beginWithAnError("log.4", 3)
	if out, err := h.verify(); err == nil || !strings.Contains(out, "would refuse to start") {
		t.Errorf("%v\n%s", err, out)
	}
	var out strings.Builder
	h.must(h.open().Repair(&out, RepairOptions{At: Newest}))
	if !strings.Contains(out.String(), "Keeps everything through 0x2: 6 znodes") {
		t.Error(&out)
	}
}

// beginWithAnError puts an error with a borrowed zxid at the start of a log, and names the log after it, as Java 3.9 does.
func (h history) beginWithAnError(log string, borrowed jute.Zxid) {
	const logHeader = 16
	header := txn.Header{Session: 1, Zxid: borrowed, Time: 1, Type: jute.OpError}
	undecoded := jute.AppendInt32(header.Append(nil), jute.MarshallingError)
	record := append(jute.AppendBuffer(jute.AppendInt64(nil, int64(adler32.Checksum(undecoded))), undecoded), 'B')
	h.edit(log, func(b []byte) []byte { return slices.Insert(b, logHeader, record...) })
	h.must(os.Rename(h.path(log), h.path("log."+strings.TrimPrefix(borrowed.String(), "0x"))))
}
