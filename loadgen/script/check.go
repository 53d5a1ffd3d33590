package script

import (
	"encoding/binary"
	"errors"
	"fmt"

	"rookery/jute"
)

const statSize = 68

var errForeignData = errors.New("the data is not a value that was written to this znode")

// rawStat is an encoded Stat. Reading only the needed fields, in place, is
// what keeps a check cheaper than the server's work.
type rawStat [statSize]byte

func (s *rawStat) czxid() jute.Zxid { return jute.Zxid(binary.BigEndian.Uint64(s[0:])) }
func (s *rawStat) mzxid() jute.Zxid { return jute.Zxid(binary.BigEndian.Uint64(s[8:])) }
func (s *rawStat) version() uint32  { return binary.BigEndian.Uint32(s[32:]) }
func (s *rawStat) pzxid() jute.Zxid { return jute.Zxid(binary.BigEndian.Uint64(s[60:])) }
func (s *rawStat) owner() uint64    { return binary.BigEndian.Uint64(s[44:]) }
func (s *rawStat) dataLength() int  { return int(binary.BigEndian.Uint32(s[52:])) }
func (s *rawStat) children() uint32 { return binary.BigEndian.Uint32(s[56:]) }

// describes says whether s can belong to a persistent leaf of that size, at zxid.
func (s *rawStat) describes(size int, zxid jute.Zxid) bool {
	created, modified := s.czxid(), s.mzxid()
	return s.dataLength() == size && s.owner() == 0 && s.children() == 0 &&
		0 < created && created <= modified && modified <= zxid && (s.version() == 0) == (created == modified)
}

func (s *rawStat) impossible(zxid jute.Zxid) error {
	var stat jute.Stat
	d := jute.NewDecoder(s[:])
	stat.Decode(&d)
	return fmt.Errorf("the Stat %+v is impossible at zxid %v", stat, zxid)
}

// znodeState is the newest state of a key that any session of a worker has seen.
type znodeState struct {
	mzxid        jute.Zxid
	version, tag uint32
}

// checker checks replies about keys against ZooKeeper's guarantees. A key is the number of one of the tree's leaves.
type checker struct {
	tree   *Tree
	newest []znodeState
}

func newChecker(tree *Tree) checker {
	return checker{tree: tree, newest: make([]znodeState, tree.Znodes)}
}

// get checks a getData reply at zxid, to a session whose newest zxid before it was sessionZxid.
func (c *checker) get(key uint32, body []byte, sessionZxid, zxid jute.Zxid) error {
	size := len(body) - 4 - statSize
	if size < 0 || int(binary.BigEndian.Uint32(body)) != size {
		return jute.ErrMalformed
	}
	tag, ok := c.tree.checkValue(body[4:4+size], key)
	if !ok {
		return errForeignData
	}
	stat := (*rawStat)(body[4+size:])
	if !stat.describes(size, zxid) {
		return stat.impossible(zxid)
	}
	return c.observe(key, znodeState{stat.mzxid(), stat.version(), tag}, sessionZxid)
}

func (c *checker) set(key, tag uint32, body []byte, sessionZxid, zxid jute.Zxid) error {
	if len(body) != statSize {
		return jute.ErrMalformed
	}
	stat := (*rawStat)(body)
	if size, _ := c.tree.layout(key, tag); !stat.describes(size, zxid) || stat.mzxid() <= sessionZxid {
		return stat.impossible(zxid)
	}
	return c.observe(key, znodeState{stat.mzxid(), stat.version(), tag}, sessionZxid)
}

func (c *checker) exists(key uint32, body []byte, sessionZxid, zxid jute.Zxid) error {
	if len(body) != statSize {
		return jute.ErrMalformed
	}
	stat := (*rawStat)(body)
	if !stat.describes(min(max(stat.dataLength(), c.tree.MinValue), c.tree.MaxValue), zxid) {
		return stat.impossible(zxid)
	}
	if newest := c.newest[key]; stat.mzxid() < newest.mzxid && newest.mzxid <= sessionZxid {
		return staleError(stat.mzxid(), newest.mzxid, sessionZxid)
	}
	return nil
}

// observe checks seen against what is known. A follower may lag behind other
// sessions, but never behind what it has shown to this one.
func (c *checker) observe(key uint32, seen znodeState, sessionZxid jute.Zxid) error {
	newest := &c.newest[key]
	switch {
	case seen == *newest:
	case seen.mzxid > newest.mzxid && (seen.version > newest.version || newest.mzxid == 0):
		*newest = seen
	case seen.mzxid >= newest.mzxid || seen.version >= newest.version:
		return fmt.Errorf("version %d with value %#x at mzxid %v contradicts version %d with value %#x at mzxid %v",
			seen.version, seen.tag, seen.mzxid, newest.version, newest.tag, newest.mzxid)
	case newest.mzxid <= sessionZxid:
		return staleError(seen.mzxid, newest.mzxid, sessionZxid)
	}
	return nil
}

func staleError(seen, written, sessionZxid jute.Zxid) error {
	return fmt.Errorf("stale read: mzxid is %v, but the znode was written at %v and the session has seen %v", seen, written, sessionZxid)
}

// list checks that body names exactly the keys under a parent, and returns how
// many other names it has.
func (c *checker) list(parent uint32, body []byte) (others int, err error) {
	first := uint64(parent) * uint64(c.tree.Children)
	want := uint64(c.tree.childrenOf(parent))
	var count, sum, squares uint64
	d := jute.NewDecoder(body)
	for range d.Count() {
		key, ok := c.tree.parseKey(d.Buffer())
		if !ok {
			others++
			continue
		}
		// With the count, these sums show a name that is missing, repeated or foreign, in any order.
		rank := uint64(key) - first
		sum += rank - count
		squares += rank*rank - count*count
		count++
	}
	if d.Err() != nil {
		return 0, d.Err()
	}
	if count != want || sum != 0 || squares != 0 {
		return 0, fmt.Errorf("the %d children listed are not the %d that were created", count, want)
	}
	return others, nil
}
