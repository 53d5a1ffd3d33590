package tree

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"

	"rookery/internal/overlap"
	"rookery/internal/yield"
	"rookery/jute"
)

// storedStatSize covers a node's ACL id and Stat in a snapshot.
const storedStatSize = 68

// Load builds the tree at zxid from the sections that View.WriteTo writes, and
// reads no byte beyond them. It indexes the znodes on a second core while the first reads and decodes.
func Load(options Options, zxid jute.Zxid, r *bufio.Reader) (*Tree, error) {
	return loadTree(options, zxid, r, loadPace{nodes: 1024, text: 256 << 10, send: (*overlap.Line[nodeBatch]).Send})
}

// LoadYielding is Load for a server that has clients, or that shares its machine with one that has. It keeps to one
// processor and yields that regularly, so that requests do not wait behind it.
func LoadYielding(options Options, zxid jute.Zxid, r *bufio.Reader) (*Tree, error) {
	var pacer yield.Pacer
	return loadTree(options, zxid, r, loadPace{nodes: 128, text: 64 << 10, send: func(line *overlap.Line[nodeBatch]) {
		line.Finish()
		pacer.Yield()
	}})
}

func loadTree(options Options, zxid jute.Zxid, r *bufio.Reader, pace loadPace) (*Tree, error) {
	l := loader{tree: newBare(options), in: r, acls: map[int64]aclID{}}
	l.readSessions()
	l.readACLs()
	l.readNodes(pace)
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

// appendBuffer appends a buffer's content to text, and returns that part. Memory grows with the bytes that arrive, not
// with the length claimed.
func (l *loader) appendBuffer(text *[]byte) []byte {
	size := int(l.int32())
	if size < -1 {
		l.fail(jute.ErrMalformed)
	}
	switch {
	case size < 0:
		return nil
	case size == 0:
		return []byte{}
	}
	b, start := *text, len(*text)
	for len(b)-start < size && l.err == nil {
		b = append(b, l.fixed(min(size-(len(b)-start), max(l.in.Buffered(), 1)))...)
	}
	*text = b
	return b[start:]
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
			spare = spare[:0]
			encoded = jute.AppendBuffer(encoded, l.appendBuffer(&spare))
			encoded = jute.AppendBuffer(encoded, l.appendBuffer(&spare))
		}
		id := l.tree.acls.acquire(encoded)
		l.acls[stored], l.acquired = id, append(l.acquired, id)
	}
}

// readNodes has batches of znodes inserted by an indexer, which alone uses the tree until this returns.
func (l *loader) readNodes(pace loadPace) {
	index := &indexer{tree: l.tree, acls: l.acls}
	stock := NewStock()
	l.tree.UseStock(stock)
	defer l.tree.UseStock(Stock{})
	line := &overlap.Line[nodeBatch]{Process: index.insertAll, Meanwhile: stock.Refill}
	seed, sums := l.tree.seed, new(hasher)
	for isMore := true; isMore && !index.failed.Load(); {
		batch := line.Filling()
		isMore = l.readNode(batch, seed, sums)
		if len(batch.text) >= pace.text || len(batch.nodes) == pace.nodes {
			pace.send(line)
		}
	}
	line.Finish()
	if index.err != nil { // It lies before any that the reading met.
		l.err = index.err
	}
	if l.tree.Len() == 0 {
		l.fail(errors.New("there is no root"))
	}
}

// readNode adds the next znode to batch, and reports whether there was one.
func (l *loader) readNode(batch *nodeBatch, seed maphash.Seed, sums *hasher) bool {
	path := l.appendBuffer(&batch.text)
	if bytes.Equal(path, rootPath) {
		return false
	}
	data := l.appendBuffer(&batch.text)
	order, stat := binary.BigEndian, (*[storedStatSize]byte)(l.fixed(storedStatSize))
	if l.err != nil {
		return false
	}
	batch.nodes = append(batch.nodes, storedNode{path: path, data: data, hash: maphash.Bytes(seed, path), storedACL: int64(order.Uint64(stat[0:]))})
	m := &batch.nodes[len(batch.nodes)-1].Meta
	m.Czxid, m.Mzxid = jute.Zxid(order.Uint64(stat[8:])), jute.Zxid(order.Uint64(stat[16:]))
	m.Ctime, m.Mtime = int64(order.Uint64(stat[24:])), int64(order.Uint64(stat[32:]))
	m.Version, m.Creations, m.Aversion = int32(order.Uint32(stat[40:])), int32(order.Uint32(stat[44:])), int32(order.Uint32(stat[48:]))
	m.Owner, m.Pzxid = Owner(order.Uint64(stat[52:])), jute.Zxid(order.Uint64(stat[60:]))
	sums.seal(m, path, data)
	return true
}
