package top

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"

	"rookery/internal/model/tree"
)

// largestSubtrees returns the leading ones by bytes and by znodes. It reads the view as it would be
// written to a snapshot, so it needs no lock on the tree. whole is about the size of that.
func largestSubtrees(view *tree.View, whole Subtree) []Subtree {
	from, to := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, err := view.WriteTo(to)
		to.CloseWithError(err)
	}()
	defer func() {
		from.Close()
		<-written
	}()

	const session, aclID, perms, aclAndStat = 12, 8, 4, 68
	r := sections{Reader: bufio.NewReaderSize(from, 64<<10)}
	r.skip(r.length() * session)
	for range r.length() {
		r.skip(aclID)
		for range r.length() {
			r.skip(perms)
			r.skip(r.length())
			r.skip(r.length())
		}
	}
	found := branches{whole: whole}
	for path := r.path(); r.err == nil && string(path) != "/"; path = r.path() { // The root is "", and "/" ends the list.
		size := r.length()
		r.skip(size + aclAndStat)
		found.add(path, size)
	}
	return found.largest()
}

// sections reads a snapshot. After an error it returns zeros.
type sections struct {
	*bufio.Reader
	buffer []byte
	err    error
}

func (s *sections) skip(size int) {
	if s.err == nil {
		_, s.err = s.Discard(size)
	}
}

// length takes null for zero.
func (s *sections) length() int {
	var b []byte
	if s.err == nil {
		b, s.err = s.Peek(4)
	}
	if s.err != nil {
		return 0
	}
	n := int32(binary.BigEndian.Uint32(b))
	s.skip(4)
	return int(max(n, 0))
}

func (s *sections) path() []byte {
	size := s.length()
	s.buffer = slices.Grow(s.buffer[:0], size)[:size]
	if s.err == nil {
		_, s.err = io.ReadFull(s, s.buffer)
	}
	return s.buffer
}

// branches sums up subtrees from znodes that come in any order, in bounded memory. It follows the first znodes, which the top of the
// tree is among, and then a random sample with their ancestors. A subtree is counted exactly from when it is followed,
// so one that comes late lacks about one part in sampledZnodes of the whole tree.
type branches struct {
	root  branch
	count int
	// whole is about the size of the tree.
	whole Subtree
}

const (
	firstZnodes, sampledZnodes = 4096, 2048
	maxBranches                = 32768
	maxBranchPathBytes         = 512
)

type branch struct {
	children map[string]*branch
	// These count its own znode, and those below it that are in none of children.
	znodes, bytes int64
}

func (b *branches) add(path []byte, dataSize int) {
	size := int64(len(path) + dataSize)
	chance := sampledZnodes * max(1/float64(b.whole.Znodes), float64(size)/float64(b.whole.Bytes))
	follows := b.count < firstZnodes || b.count < maxBranches && rand.Float64() < chance
	at, length := &b.root, 0
	for name := range bytes.SplitSeq(path[min(len(path), 1):], []byte("/")) {
		length += 1 + len(name)
		next := at.children[string(name)]
		if next == nil {
			if !follows || len(name) == 0 || length > maxBranchPathBytes {
				break
			}
			if at.children == nil {
				at.children = map[string]*branch{}
			}
			next = new(branch)
			at.children[string(name)] = next
			b.count++
		}
		at = next
	}
	at.znodes++
	at.bytes += size
}

// sum returns the size of the subtree at path, and adds it and those below it to all.
func (b *branch) sum(path string, all *[]Subtree) Subtree {
	own := Subtree{Path: path, Znodes: b.znodes, Bytes: b.bytes}
	var largest Subtree
	for name, child := range b.children {
		below := child.sum(path+"/"+name, all)
		own.Znodes, own.Bytes = own.Znodes+below.Znodes, own.Bytes+below.Bytes
		if below.Bytes > largest.Bytes {
			largest = below
		}
	}
	// A znode that is little more than one of its children would only repeat that child's row.
	repeatsChild := 10*largest.Bytes >= 9*own.Bytes && 10*(largest.Znodes+1) >= 9*own.Znodes
	if path != "" && !repeatsChild {
		*all = append(*all, own)
	}
	return own
}

// largest takes turns between the most bytes and the most znodes, so that a short table has both. It leaves out those under 1% of the tree.
func (b *branches) largest() []Subtree {
	var byZnodes []Subtree
	whole := b.root.sum("", &byZnodes)
	byZnodes = slices.DeleteFunc(byZnodes, func(s Subtree) bool { return 100*s.Bytes < whole.Bytes && 100*s.Znodes < whole.Znodes })
	slices.SortFunc(byZnodes, func(a, b Subtree) int {
		return cmp.Or(cmp.Compare(b.Znodes, a.Znodes), cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Path, b.Path))
	})
	byBytes := slices.SortedStableFunc(slices.Values(byZnodes), func(a, b Subtree) int { return cmp.Compare(b.Bytes, a.Bytes) })
	largest := []Subtree{}
	for i := range min(len(byBytes), MaxRows) {
		for _, s := range []Subtree{byBytes[i], byZnodes[i]} {
			if !slices.Contains(largest, s) {
				largest = append(largest, s)
			}
		}
	}
	return largest
}
