package tree

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"rookery/internal/yield"
	"rookery/jute"
)

// storedStatSize covers a node's ACL id and Stat in a snapshot.
const storedStatSize = 68

// Load builds the tree at zxid from the sections that View.WriteTo writes, and
// reads no byte beyond them.
func Load(options Options, zxid jute.Zxid, r *bufio.Reader) (*Tree, error) {
	return loadTree(options, zxid, r, func() {})
}

// LoadYielding is Load for a server that has clients, or that shares its machine with one that has. It yields its
// processor regularly, so that requests do not wait behind it.
func LoadYielding(options Options, zxid jute.Zxid, r *bufio.Reader) (*Tree, error) {
	return loadTree(options, zxid, r, new(yield.Pacer).Yield)
}

func loadTree(options Options, zxid jute.Zxid, r *bufio.Reader, yield func()) (*Tree, error) {
	l := loader{tree: newBare(options), in: r, acls: map[int64]aclID{}}
	l.readSessions()
	l.readACLs()
	l.readNodes(yield)
	if l.err != nil {
		return nil, fmt.Errorf("after %d znodes: %w", l.tree.Len(), l.err)
	}
	t := l.tree
	for _, id := range l.acquired {
		t.acls.release(id)
	}
	t.zxid = zxid
	t.addMissingBuiltIns()
	t.loadQuotas()
	t.compaction.takenAtLastStep = t.blobs.taken
	return t, nil
}

// loader reads from a stream. After the first error every read returns zeros.
type loader struct {
	tree *Tree
	in   *bufio.Reader
	err  error
	acls map[int64]aclID // By the file's ids.
	// acquired holds a reference to each ACL in the file's table. It is a list because the
	// order of their release decides which ids later ACLs get, and those show in snapshots.
	acquired []aclID
	zeros    [storedStatSize]byte
}

func (l *loader) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if l.err == nil {
		l.err = err
	}
}

// fixed returns the next size bytes, valid until the next read.
func (l *loader) fixed(size int) []byte {
	if l.err == nil {
		b, err := l.in.Peek(size)
		if err == nil {
			_, err = l.in.Discard(size)
		}
		if err == nil {
			return b
		}
		l.fail(err)
	}
	return l.zeros[:size]
}

func (l *loader) int32() int32 { return int32(binary.BigEndian.Uint32(l.fixed(4))) }
func (l *loader) int64() int64 { return int64(binary.BigEndian.Uint64(l.fixed(8))) }

// buffer reads into spare. Memory grows with the bytes that arrive, not with the length claimed.
func (l *loader) buffer(spare *[]byte) []byte {
	size := int(l.int32())
	if size < -1 {
		l.fail(jute.ErrMalformed)
	}
	if size < 0 {
		return nil
	}
	b := (*spare)[:0]
	for len(b) < size && l.err == nil {
		b = append(b, l.fixed(min(size-len(b), max(l.in.Buffered(), 1)))...)
	}
	*spare = b
	if b == nil {
		return []byte{}
	}
	return b
}

func (l *loader) readSessions() {
	for n := l.int32(); n > 0 && l.err == nil; n-- {
		id := jute.SessionID(l.int64())
		l.tree.sessions.set(id, l.int32())
	}
}

func (l *loader) readACLs() {
	var spare, encoded []byte
	for n := l.int32(); n > 0 && l.err == nil; n-- {
		stored, entries := l.int64(), l.int32()
		encoded = jute.AppendInt32(encoded[:0], entries)
		for ; entries > 0 && l.err == nil; entries-- {
			encoded = jute.AppendInt32(encoded, l.int32())
			encoded = jute.AppendBuffer(encoded, l.buffer(&spare))
			encoded = jute.AppendBuffer(encoded, l.buffer(&spare))
		}
		id := l.tree.acls.acquire(encoded)
		l.acls[stored], l.acquired = id, append(l.acquired, id)
	}
}

func (l *loader) acl(stored int64) aclID {
	if stored == storedOpenACL {
		return openACLID
	}
	if id, ok := l.acls[stored]; ok {
		return l.tree.acls.retain(id)
	}
	// A fuzzy snapshot can name an ACL that is newer than its table of ACLs. Replaying the log sets the real one. In
	// case it does not, the node is closed to everyone and not open to everyone.
	return l.tree.acls.acquire(worldACL(0))
}

func (l *loader) readNodes(yield func()) {
	const nodesPerYield = 128
	t := l.tree
	var sparePath, spareData []byte
	var parent NodeID
	for l.err == nil {
		if t.Len()%nodesPerYield == 0 {
			yield()
		}
		path := l.buffer(&sparePath)
		if bytes.Equal(path, rootPath) {
			if t.Len() == 0 {
				l.fail(errors.New("there is no root"))
			}
			return
		}
		data := l.buffer(&spareData)
		d := jute.NewDecoder(l.fixed(storedStatSize))
		acl := d.Int64()
		r := record{Meta: Meta{Czxid: jute.Zxid(d.Int64()), Mzxid: jute.Zxid(d.Int64()), Ctime: d.Int64(), Mtime: d.Int64()}}
		r.Version, r.Creations, r.Aversion = d.Int32(), d.Int32(), d.Int32()
		r.Owner, r.Pzxid = Owner(d.Int64()), jute.Zxid(d.Int64())
		if l.err != nil {
			return
		}
		hash := t.hash(path)
		parent, l.err = l.parentOf(path, hash, parent)
		if l.err == nil {
			r.acl = l.acl(acl)
			t.insert(parent, path, hash, data, &r)
		}
	}
}

// parentOf checks a path and finds its parent. It tries the previous node's parent first, since siblings come together.
func (l *loader) parentOf(path []byte, hash uint64, previous NodeID) (NodeID, error) {
	t := l.tree
	if t.Len() == 0 && len(path) == 0 {
		return 0, nil
	}
	if len(path) == 0 || path[0] != '/' || hasPrefix(path, "//") || t.findHashed(path, hash) != 0 {
		return 0, fmt.Errorf("znode %.200q is repeated or has no valid path", path)
	}
	parentPath := storedPath(Parent(path))
	if previous != 0 && t.isAt(t.nodes.at(previous), parentPath) {
		return previous, nil
	}
	if parent := t.Find(parentPath); parent != 0 {
		return parent, nil
	}
	return 0, fmt.Errorf("znode %.200q comes before its parent", path)
}
