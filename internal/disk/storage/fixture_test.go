package storage

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

// entry stands for one applied txn.
type entry struct {
	Zxid jute.Zxid
	Sum  uint32
}

func entryOf(payload []byte) entry { return entry{txn.ZxidOf(payload), crc32.ChecksumIEEE(payload)} }

// ledger is a State and a Snapshot that lists every txn in it, so that any loss,
// repeat or stray txn shows.
type ledger struct {
	zxid    jute.Zxid
	entries []entry

	unchecked, checkedAt []jute.Zxid
	mismatches           int
}

func (l *ledger) Zxid() jute.Zxid                       { return l.zxid }
func (l *ledger) Reset()                                { *l = ledger{} }
func (l *ledger) Save(write func(Snapshot) error) error { return write(l) }

func (l *ledger) Digest() (digest txn.Digest) {
	for _, e := range l.entries {
		digest += txn.Digest(e.Sum)
	}
	return digest
}

func (l *ledger) WriteTo(w io.Writer) (int64, error) {
	out, err := binary.Append(jute.AppendInt32(nil, int32(len(l.entries))), binary.BigEndian, l.entries)
	if err != nil {
		return 0, err
	}
	n, err := w.Write(append(out, sealEnd...))
	return int64(n), err
}

func (l *ledger) Load(zxid jute.Zxid, in *bufio.Reader) error {
	var count uint32
	if err := binary.Read(in, binary.BigEndian, &count); err != nil {
		return err
	}
	if count > 1<<20 {
		return fmt.Errorf("%d entries", count)
	}
	*l = ledger{zxid: zxid, entries: make([]entry, count)}
	if err := binary.Read(in, binary.BigEndian, l.entries); err != nil {
		return err
	}
	_, err := in.Discard(len(sealEnd))
	return err
}

func (l *ledger) Replay(payload []byte, checkDigest bool) error {
	e := entryOf(payload)
	if !checkDigest {
		l.unchecked = append(l.unchecked, e.Zxid)
	}
	l.zxid = e.Zxid
	if checkDigest || !slices.Contains(l.entries, e) {
		l.entries = append(l.entries, e)
	}
	return nil
}

func (l *ledger) CheckDigest(zxid jute.Zxid, want txn.Digest) {
	l.checkedAt = append(l.checkedAt, zxid)
	if want != l.Digest() {
		l.mismatches++
	}
}

// at returns the state as of zxid.
func (l *ledger) at(zxid jute.Zxid) *ledger {
	n := len(l.entries)
	for n > 0 && l.entries[n-1].Zxid > zxid {
		n--
	}
	return &ledger{zxid: zxid, entries: slices.Clone(l.entries[:n])}
}

func payloadWith(zxid jute.Zxid, body []byte) []byte {
	header := txn.Header{Session: 0x0101010101010101, Zxid: zxid, Time: 1, Type: jute.OpSetData}
	return append(header.Append(nil), body...)
}

// A plain record has this size, so the nth of a log starts at recordAt(n).
const plainRecord = 200

func recordAt(n int) int { return len(logHeader) + n*plainRecord }

func plainPayload(zxid jute.Zxid) []byte {
	return payloadWith(zxid, bytes.Repeat([]byte{'a' + byte(zxid%26)}, plainRecord-minRecordSize))
}

func plainPayloads(first, last jute.Zxid) (payloads [][]byte) {
	for zxid := first; zxid <= last; zxid++ {
		payloads = append(payloads, plainPayload(zxid))
	}
	return payloads
}

func plainLedger(last jute.Zxid) *ledger {
	l := &ledger{zxid: last}
	for _, payload := range plainPayloads(1, last) {
		l.entries = append(l.entries, entryOf(payload))
	}
	return l
}

func batchOf(payloads ...[]byte) []*txn.Batch {
	batch := txn.NewBatch()
	for _, payload := range payloads {
		batch.Add(txn.ZxidOf(payload), payload)
	}
	return []*txn.Batch{batch}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// disk is a data directory that a test can edit and start stores on.
type disk struct {
	t       testing.TB
	fs      *memfs.FS
	options Options
	logged  bytes.Buffer
}

const dataDir = "/data/version-2"

func newDisk(t testing.TB) *disk {
	d := &disk{t: t, fs: memfs.New(), options: Options{DataDir: "/data", PreAllocBytes: 4096}}
	must(t, d.open().Close())
	return d
}

func (d *disk) on(fs *memfs.FS) *disk { return &disk{t: d.t, fs: fs, options: d.options} }

func (d *disk) open() *Store {
	d.t.Helper()
	options := d.options
	options.FS, options.Logger = d.fs, slog.New(slog.NewTextHandler(&d.logged, nil))
	s, err := Open(options)
	must(d.t, err)
	return s
}

func (d *disk) start() (*Store, *ledger) {
	d.t.Helper()
	s, state := d.open(), &ledger{}
	must(d.t, s.Recover(state))
	if last := s.History().Last(); last != state.zxid || state.mismatches > 0 {
		d.t.Fatalf("history ends at %v, state is at %v with %d digest mismatches", last, state.zxid, state.mismatches)
	}
	return s, state
}

// refusal returns why recovery refuses, and checks that it changed nothing.
func (d *disk) refusal() error {
	d.t.Helper()
	before := d.files()
	s := d.open()
	defer s.Close()
	err := s.Recover(&ledger{})
	if err == nil {
		d.t.Fatalf("started at %v, want a refusal; log:\n%s", s.History().Last(), &d.logged)
	}
	if !maps.Equal(before, d.files()) {
		d.t.Errorf("refusing with %q changed the files", err)
	}
	return err
}

func (d *disk) names() []string {
	names, err := d.fs.List(dataDir)
	must(d.t, err)
	return names
}

func (d *disk) wantNames(want ...string) {
	d.t.Helper()
	if got := d.names(); !slices.Equal(got, want) {
		d.t.Errorf("files are %q, want %q", got, want)
	}
}

func (d *disk) files() map[string]string {
	files := map[string]string{}
	for _, name := range d.names() {
		files[name] = string(d.read(name))
	}
	return files
}

func (d *disk) read(name string) []byte {
	d.t.Helper()
	f, err := d.fs.Open(filepath.Join(dataDir, name))
	must(d.t, err)
	data, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<40))
	must(d.t, err)
	return data
}

func (d *disk) write(name string, data []byte) {
	d.t.Helper()
	path := filepath.Join(dataDir, name)
	must(d.t, unlessMissing(d.fs.Remove(path)))
	f, err := d.fs.Create(path)
	must(d.t, err)
	_, err = f.WriteAt(data, 0)
	must(d.t, err)
	must(d.t, f.Sync())
	must(d.t, d.fs.SyncDir(filepath.Dir(path)))
}

func (d *disk) remove(name string) { must(d.t, d.fs.Remove(filepath.Join(dataDir, name))) }

func (d *disk) edit(name string, change func([]byte)) {
	data := d.read(name)
	change(data)
	d.write(name, data)
}

func (d *disk) flip(name string, offset int) { d.edit(name, func(p []byte) { p[offset] ^= 0x10 }) }
func (d *disk) zero(name string, from, to int) {
	d.edit(name, func(p []byte) { clear(p[from:to]) })
}
func (d *disk) cut(name string, size int) { d.write(name, d.read(name)[:size]) }

const padding = 8 * vfs.SectorSize

// javaLog writes a padded log, without the code under test.
func (d *disk) javaLog(payloads ...[]byte) {
	out := []byte("ZKLG\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00")
	for _, payload := range payloads {
		out = append(jute.AppendBuffer(jute.AppendInt64(out, int64(adler32.Checksum(payload))), payload), 'B')
	}
	d.write(fmt.Sprintf("log.%x", int64(txn.ZxidOf(payloads[0]))), append(out, make([]byte, padding)...))
}

// javaSnapshot writes state under the name of zxid, and seals each further section.
func (d *disk) javaSnapshot(zxid jute.Zxid, state *ledger, sections ...[]byte) {
	body := bytes.NewBufferString("ZKSN\x00\x00\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff")
	_, err := state.WriteTo(body)
	must(d.t, err)
	out := body.Bytes()
	for _, section := range append([][]byte{nil}, sections...) {
		out = append(out, section...)
		out = jute.AppendBuffer(jute.AppendInt64(out, int64(adler32.Checksum(out))), []byte("/"))
	}
	d.write(fmt.Sprintf("snapshot.%x", int64(zxid)), out)
}

func digestSection(state *ledger) []byte {
	return txn.AppendDigest(jute.AppendInt64(nil, state.zxid), state.Digest())
}

// plainSnapshot writes a snapshot that was begun at zxid and ended at end.
func (d *disk) plainSnapshot(zxid, end jute.Zxid) {
	d.javaSnapshot(zxid, plainLedger(end), digestSection(plainLedger(end)))
}

func readAll(s *Store, after, through jute.Zxid) (entries []entry, err error) {
	err = s.ReadLog(after, through, func(_ jute.Zxid, payload []byte) error {
		entries = append(entries, entryOf(payload))
		return nil
	})
	return entries, err
}

func wantEntries(t testing.TB, got, want []entry) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d txns, want %d:\n got %v\nwant %v", len(got), len(want), got[max(0, len(got)-5):], want[max(0, len(want)-5):])
	}
}
