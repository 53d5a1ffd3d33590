package storage

import (
	"bufio"
	"bytes"
	"maps"
	"slices"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// treeState is the State that a server recovers, so that the bytes reach every parser.
type treeState struct{ *tree.Tree }

var fuzzTreeOptions = tree.Options{ExtendedTypes: true}

func (s *treeState) Reset()                          { s.Tree = tree.New(fuzzTreeOptions) }
func (*treeState) CheckDigest(jute.Zxid, txn.Digest) {}

func (s *treeState) Load(zxid jute.Zxid, sections *bufio.Reader) (err error) {
	s.Tree, err = tree.Load(fuzzTreeOptions, zxid, sections)
	return err
}

func (s *treeState) Replay(payload []byte, _ bool) error {
	var x txn.Txn
	err := x.Decode(payload)
	if err == nil {
		s.Apply(&x, new(tree.Effects))
	}
	return err
}

func (s *treeState) Save(write func(Snapshot) error) error {
	view := s.View()
	defer view.Close()
	return write(view)
}

// sampleTxns returns the type and body of a txn of each kind.
func sampleTxns() (txns [][]byte) {
	create := func(kind jute.Op, path, data string) txn.Op {
		return txn.Op{Type: kind, Path: []byte(path), Data: []byte(data), ACL: jute.AppendACLs(nil, zktest.OpenACL), Version: 1, TTLMillis: 9}
	}
	ephemeral := create(jute.OpCreate2, "/p/e", "")
	ephemeral.Ephemeral = true
	for _, op := range []txn.Op{
		{Type: jute.OpCreateSession, TimeoutMillis: 4000}, create(jute.OpCreate, "/p", "value"), ephemeral,
		create(jute.OpCreateContainer, "/p/c", ""), create(jute.OpCreateTTL, "/p/t", ""), create(jute.OpCreate, "/zookeeper/quota/p", ""),
		create(jute.OpCreate, "/zookeeper/quota/p/zookeeper_limits", "count=1,bytes=-1"), create(jute.OpCreate, "/zookeeper/quota/p/zookeeper_stats", ""),
		{Type: jute.OpSetData, Path: []byte("/p"), Data: []byte("other"), Version: 1},
		{Type: jute.OpSetACL, Path: []byte("/p"), ACL: jute.AppendACLs(nil, []jute.ACL{{Perms: 1, Scheme: "ip", ID: "::1"}})},
		{Type: jute.OpReconfig, Path: []byte(tree.ConfigPath), Data: []byte("version=1")},
		{Type: jute.OpError, Code: jute.NoNode}, {Type: jute.OpDeleteContainer, Path: []byte("/p/c")},
	} {
		txns = append(txns, op.Append(jute.AppendInt32(nil, op.Type)))
	}
	entry := txn.Op{Type: jute.OpDelete, Path: []byte("/p/t")}
	return append(txns,
		entry.AppendEntry(jute.AppendInt32(jute.AppendInt32(nil, jute.OpMulti), int32(1))),
		jute.AppendString(jute.AppendInt32(jute.AppendInt32(nil, jute.OpCloseSession), int32(1)), "/p/e"))
}

// numbered puts each txn, which starts at its type, behind the rest of a header.
func numbered(txns [][]byte) (payloads [][]byte) {
	for i, rest := range txns {
		header := (&txn.Header{Session: 1, Zxid: jute.Zxid(i + 1)}).Append(nil)
		payloads = append(payloads, slices.Concat(header[:txn.HeaderSize-4], rest))
	}
	return payloads
}

// wantRecoveryOrRefusal checks that a refusal changes no file, and that a recovery can be repeated and written to.
func wantRecoveryOrRefusal(t *testing.T, d *disk) {
	recoverTree := func() (*Store, *treeState, error) {
		s, state := d.open(), new(treeState)
		return s, state, s.Recover(state)
	}
	before := d.files()
	s, first, err := recoverTree()
	must(t, s.Close())
	if err != nil {
		if !maps.Equal(before, d.files()) {
			t.Errorf("refusing with %q changed the files", err)
		}
		return
	}
	s, second, err := recoverTree()
	must(t, err)
	defer s.Close()
	if first.Zxid() != second.Zxid() || first.Digest() != second.Digest() {
		t.Errorf("the first start reached %v, and the second %v or another tree", first.Zxid(), second.Zxid())
	}
	must(t, s.Append(batchOf(plainPayload(s.History().Last()+1))))
}

// FuzzLog recovers from the input as a whole file or, to get past the checksums, as txns between separators.
func FuzzLog(f *testing.F) {
	separator := []byte("\n--\n")
	sample := newDisk(f)
	sample.javaLog(numbered(sampleTxns())...)
	f.Add(sample.read("log.1"), false)
	f.Add(bytes.TrimRight(sample.read("log.1"), "\x00"), false)
	f.Add(bytes.Join(sampleTxns(), separator), true)
	f.Fuzz(func(t *testing.T, input []byte, sealed bool) {
		zktest.LimitAllocation(t, 64<<20+1000*len(input))
		d := newDisk(t)
		d.options.TrustEmpty = true
		if sealed {
			d.javaLog(numbered(bytes.Split(input, separator))...)
		} else {
			d.write("log.1", input)
		}
		wantRecoveryOrRefusal(t, d)
	})
}

// FuzzSnapshot recovers from the input as a whole file in any compression or, to get past the seal, as a file's sections.
// A log follows, so that txns meet whatever tree was loaded.
func FuzzSnapshot(f *testing.F) {
	suffixes := slices.Sorted(maps.Keys(codecs))
	seal := func(sections []byte) []byte {
		file := slices.Concat([]byte(snapshotHeader), sections)
		return appendSeal(file, adlerStart.update(file))
	}
	payloads, state := numbered(sampleTxns()), new(treeState)
	state.Reset()
	for _, payload := range payloads[:len(payloads)-3] {
		must(f, state.Replay(payload, false))
	}
	var sections bytes.Buffer
	must(f, state.Save(func(s Snapshot) error { _, err := s.WriteTo(&sections); return err }))
	f.Add(sections.Bytes(), uint8(len(suffixes)))
	for format, suffix := range suffixes {
		var file bytes.Buffer
		w, err := codecs[suffix].writer(&file)
		must(f, err)
		_, err = w.Write(seal(sections.Bytes()))
		must(f, err)
		must(f, w.Close())
		f.Add(file.Bytes(), uint8(format))
	}
	f.Fuzz(func(t *testing.T, input []byte, format uint8) {
		zktest.LimitAllocation(t, 8*maxSnappyBlock+1000*len(input))
		d := newDisk(t)
		switch {
		case int(format) >= len(suffixes):
			d.write("snapshot.1", seal(input))
		case suffixes[format] == "":
			d.write("snapshot.1", input)
		default:
			d.write("snapshot.1."+suffixes[format], input)
		}
		d.javaLog(payloads...)
		wantRecoveryOrRefusal(t, d)
	})
}
