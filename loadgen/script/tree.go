// Package script holds the behaviours that the engine runs, each with the
// checks that its replies must pass.
package script

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"rookery/jute"
	"rookery/loadgen/wire"
)

// MaxNames is how many different names a level of the tree has.
const MaxNames = 1 << (4 * nameSize)

const (
	nameSize = 6 // Hex digits.
	// A value starts with its key and a tag that is new for each write. The rest
	// follows from those two, so any reader can check any value.
	valueHeaderSize = 8
	patternOffsets  = 1 << 10
)

// Shape is the size of a Tree.
type Shape struct {
	Znodes, Children   int
	MinValue, MaxValue int
	// Zipf is the exponent of the keys' popularity. Zero is uniform.
	Zipf float64
	// NameSize, if over 6, is how long the keys' names are. They are filled out in front.
	NameSize int
	// Shared puts the znodes that a mix creates beside the keys, where lists and watches see them.
	// Otherwise each session creates in a scratch directory.
	Shared bool
}

// Tree names a run's znodes and their contents. Key k lives at ROOT/(k/Children)/k.
// It does not change once a load has been opened on it, but for what its change logs and its ledger hold.
type Tree struct {
	Shape
	Root string

	acl     []byte
	filling int // The bytes before the digits in a key's name.
	// These are encoded paths, whose last names are still to be filled in.
	parentPath, keyPath, scratchDir, scratchPath []byte
	pattern                                      []byte

	perChild   uint64   // 2^63 / Children, rounded up. Multiplying by it is faster than a division, and as exact for keys below MaxNames.
	popularity []uint64 // The thresholds of the keys. It is nil for uniform keys, and until a mix needs it.
	changes    changeLogs
	ledger     *ledger // Nil unless the run is verified.
}

// NewTree describes a tree. A private one is open only to the identity that creates it.
func NewTree(root string, shape Shape, private bool) *Tree {
	acl := jute.ACL{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}
	if private {
		acl = jute.ACL{Perms: jute.PermAll, Scheme: "auth"}
	}
	filling := max(shape.NameSize-nameSize, 0)
	t := &Tree{
		filling: filling, perChild: (1<<63-1)/uint64(max(shape.Children, 1)) + 1,
		Shape: shape, Root: root, acl: jute.AppendACLs(nil, []jute.ACL{acl}),
		parentPath:  jute.AppendString(nil, root+"/000000"),
		keyPath:     jute.AppendString(nil, root+"/000000/"+strings.Repeat("_", filling)+"000000"),
		scratchDir:  jute.AppendString(nil, root+"/s000000"),
		scratchPath: jute.AppendString(nil, root+"/s000000/000000"),
		pattern:     make([]byte, patternOffsets+shape.MaxValue),
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(t.pattern) // It never fails.
	return t
}

// hexPairs holds the two hex digits of every byte.
var hexPairs = func() (pairs [256][2]byte) {
	for i := range pairs {
		pairs[i] = [2]byte(fmt.Appendf(nil, "%02x", i))
	}
	return pairs
}()

func putName(b []byte, n uint32) {
	name := (*[nameSize]byte)(b)
	*(*[2]byte)(name[0:]) = hexPairs[byte(n>>16)]
	*(*[2]byte)(name[2:]) = hexPairs[byte(n>>8)]
	*(*[2]byte)(name[4:]) = hexPairs[byte(n)]
}

// parseName undoes putName.
func parseName(name []byte) (n uint32, ok bool) {
	for _, c := range name {
		switch {
		case c-'0' < 10:
			n = n<<4 | uint32(c-'0')
		case c-'a' < 6:
			n = n<<4 | uint32(c-'a'+10)
		default:
			return 0, false
		}
	}
	return n, len(name) == nameSize
}

func appendDir(b, template []byte, dir uint32) []byte {
	b = append(b, template...)
	putName(b[len(b)-nameSize:], dir)
	return b
}

func appendLeaf(b, template []byte, dir, leaf uint32) []byte {
	b = append(b, template...)
	names := b[len(b)-2*nameSize-1:]
	putName(names, dir)
	putName(names[nameSize+1:], leaf)
	return b
}

// pick turns an even draw into a key.
func (t *Tree) pick(draw uint32) uint32 {
	if t.popularity == nil {
		return uint32(uint64(draw) * uint64(t.Znodes) >> 32)
	}
	rank, _ := slices.BinarySearch(t.popularity, uint64(draw)+1)
	return uint32(rank)
}

func (t *Tree) rankKeys() {
	if t.Zipf == 0 || t.popularity != nil {
		return
	}
	weights := make([]float64, t.Znodes)
	for rank := range weights {
		weights[rank] = math.Pow(float64(rank+1), -t.Zipf)
	}
	t.popularity = thresholds(weights)
}

func (t *Tree) parentOf(key uint32) uint32 {
	parent, _ := bits.Mul64(t.perChild, uint64(key)<<1)
	return uint32(parent)
}

func (t *Tree) parents() int { return (t.Znodes + t.Children - 1) / t.Children }

func (t *Tree) childrenOf(parent uint32) int { return min(t.Children, t.Znodes-int(parent)*t.Children) }

func (t *Tree) appendKey(b []byte, key uint32) []byte {
	return t.appendChildOf(b, t.parentOf(key), key)
}

func (t *Tree) appendChildOf(b []byte, parent, child uint32) []byte {
	b = append(b, t.keyPath...)
	putName(b[len(b)-2*nameSize-1-t.filling:], parent)
	putName(b[len(b)-nameSize:], child)
	return b
}

// parseKey reads the name of a child.
func (t *Tree) parseKey(name []byte) (key uint32, ok bool) {
	return parseName(name[min(t.filling, len(name)):])
}

func (t *Tree) appendParent(b []byte, parent uint32) []byte {
	return appendDir(b, t.parentPath, parent)
}

// PathOf returns the path of a key.
func (t *Tree) PathOf(key uint32) string { return string(t.appendKey(nil, key)[4:]) }

// appendCreateEnd appends what follows the data in a create request.
func (t *Tree) appendCreateEnd(b []byte, mode jute.CreateMode) []byte {
	return jute.AppendInt32(append(b, t.acl...), mode)
}

// tagged says whether every value has room for a tag. If not, all tags are 0.
func (t *Tree) tagged() bool { return t.MinValue >= valueHeaderSize }

// layout returns a value's size and where in the pattern its filling starts.
func (t *Tree) layout(key, tag uint32) (size, offset int) {
	hash := (uint64(key)<<32 | uint64(tag)) * 0x9e3779b97f4a7c15
	return t.MinValue + int((hash>>32)*uint64(t.MaxValue-t.MinValue+1)>>32), int(hash >> 40 % patternOffsets)
}

func (t *Tree) appendValue(b []byte, key, tag uint32) []byte {
	size, offset := t.layout(key, tag)
	b = jute.AppendInt32(b, int32(size))
	end := len(b) + size
	b = binary.BigEndian.AppendUint64(b, uint64(tag)<<32|uint64(key))
	return append(b, t.pattern[offset:offset+max(size-valueHeaderSize, 0)]...)[:end]
}

// checkValue returns the tag of data, and whether data is a value of key.
func (t *Tree) checkValue(data []byte, key uint32) (tag uint32, ok bool) {
	if len(data) < valueHeaderSize {
		var header [4 + valueHeaderSize]byte
		return 0, bytes.Equal(data, t.appendValue(header[:0], key, 0)[4:])
	}
	tag = binary.BigEndian.Uint32(data)
	size, offset := t.layout(key, tag)
	return tag, binary.BigEndian.Uint32(data[4:]) == key && len(data) == size &&
		bytes.Equal(data[valueHeaderSize:], t.pattern[offset:offset+size-valueHeaderSize])
}

// CreateRoot creates the root. It fails if the root belongs to somebody else.
func (t *Tree) CreateRoot(ctx context.Context, client *wire.Client) error {
	return client.Do(ctx, wire.Batch{
		Op: jute.OpCreate, Count: 1,
		Append: func(b []byte, _ int) []byte {
			return t.appendCreateEnd(jute.AppendString(jute.AppendString(b, t.Root), ""), jute.Persistent)
		},
		Reply: func(_ int, code jute.Code, _ *jute.Decoder) error {
			switch {
			case code == jute.OK, code == jute.NodeExists && client.Reconnects > 0:
				return nil
			case code == jute.NoNode:
				return fmt.Errorf("create %q: the chroot does not exist; create it first", t.Root)
			case code == jute.NoAuth:
				return fmt.Errorf("create %q: %v; use credentials or a chroot that allow it", t.Root, code)
			}
			return fmt.Errorf("create %q: %v", t.Root, code)
		},
	})
}

// Fill creates the keys under the root, and that many empty scratch directories.
func (t *Tree) Fill(ctx context.Context, client *wire.Client, scratchDirs int) error {
	for _, level := range []struct {
		count       int
		pathAndData func(b []byte, i uint32) []byte
	}{
		{scratchDirs, func(b []byte, i uint32) []byte { return jute.AppendString(appendDir(b, t.scratchDir, i), "") }},
		{t.parents(), func(b []byte, i uint32) []byte { return jute.AppendString(appendDir(b, t.parentPath, i), "") }},
		{t.Znodes, func(b []byte, i uint32) []byte { return t.appendValue(t.appendKey(b, i), i, 0) }},
	} {
		err := client.Do(ctx, wire.Batch{
			Op: jute.OpCreate, Count: level.count,
			Append: func(b []byte, i int) []byte {
				return t.appendCreateEnd(level.pathAndData(b, uint32(i)), jute.Persistent)
			},
			Reply: func(_ int, code jute.Code, _ *jute.Decoder) error {
				if code != jute.OK && code != jute.NodeExists { // A repeat after a lost connection finds its znode.
					return fmt.Errorf("create a znode under %q: %v", t.Root, code)
				}
				return nil
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Verify reads count keys, from the last one down, and checks their values.
func (t *Tree) Verify(ctx context.Context, client *wire.Client, count int) error {
	key := func(i int) uint32 { return uint32(t.Znodes - 1 - i) }
	return client.Do(ctx, wire.Batch{
		Op: jute.OpGetData, Count: count,
		Append: func(b []byte, i int) []byte { return jute.AppendBool(t.appendKey(b, key(i)), false) },
		Reply: func(i int, code jute.Code, body *jute.Decoder) error {
			if code != jute.OK {
				return fmt.Errorf("read %q: %v", t.PathOf(key(i)), code)
			}
			if _, ok := t.checkValue(body.Buffer(), key(i)); !ok {
				return fmt.Errorf("read %q: %w", t.PathOf(key(i)), errForeignData)
			}
			return nil
		},
	})
}

// Touch writes the first key once.
func (t *Tree) Touch(ctx context.Context, client *wire.Client) error {
	return client.Do(ctx, wire.Batch{
		Op: jute.OpSetData, Count: 1,
		Append: func(b []byte, _ int) []byte { return t.appendSet(b, 0, 0) },
		Reply: func(_ int, code jute.Code, _ *jute.Decoder) error {
			if code != jute.OK {
				return fmt.Errorf("write %q: %v", t.PathOf(0), code)
			}
			return nil
		},
	})
}

func (t *Tree) appendSet(b []byte, key, tag uint32) []byte {
	return jute.AppendInt32(t.appendValue(t.appendKey(b, key), key, tag), int32(jute.AnyVersion))
}
