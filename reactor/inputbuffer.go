package reactor

import (
	"math/bits"
	"sync"
)

const (
	smallestInputBuffer = 64
	// Sizes are powers of two up to largestCoarse. Above it there are stepsPerPower between two powers.
	largestCoarse = 256 << 10
	stepsPerPower = 4
	// Larger buffers are rare, and are left to the collector.
	largestPooledBits = 21
	largestPooled     = 1 << largestPooledBits
)

// inputPools has a pool for each size. One pool of mixed sizes would not
// do: a connection that holds one byte could be given the largest buffer.
var inputPools [largestPooledBits + 1][stepsPerPower]sync.Pool

// inputBuffer holds a connection's unconsumed input. Its capacity is always inputBufferSize of its length.
// So the limit on unfinished input bounds real memory, and yet does not depend on what the pools hold.
type inputBuffer struct{ bytes []byte }

// inputBufferSize rounds up to the next size.
func inputBufferSize(length int) int {
	if length == 0 {
		return 0
	}
	step := max(1<<bits.Len(uint(length-1)), smallestInputBuffer)
	if length > largestCoarse {
		step /= 2 * stepsPerPower
	}
	return (length + step - 1) &^ (step - 1)
}

func inputPool(size int) *sync.Pool {
	power := bits.Len(uint(size)) - 1
	return &inputPools[power][size*stepsPerPower>>power-stepsPerPower]
}

// newInputBuffer returns an empty buffer, which the caller must fill to the given length.
func newInputBuffer(length int) *inputBuffer {
	size := inputBufferSize(length)
	if size <= largestPooled {
		if b, ok := inputPool(size).Get().(*inputBuffer); ok {
			return b
		}
	}
	return &inputBuffer{bytes: make([]byte, 0, size)}
}

func (b *inputBuffer) free() {
	if b != nil && cap(b.bytes) <= largestPooled {
		b.bytes = b.bytes[:0]
		inputPool(cap(b.bytes)).Put(b)
	}
}

func (b *inputBuffer) length() int {
	if b == nil {
		return 0
	}
	return len(b.bytes)
}

// extend returns a buffer with more appended. b must not be used afterwards.
func (b *inputBuffer) extend(more []byte) *inputBuffer {
	if length := len(b.bytes) + len(more); length > cap(b.bytes) {
		larger := newInputBuffer(length)
		larger.bytes = append(larger.bytes, b.bytes...)
		b.free()
		b = larger
	}
	b.bytes = append(b.bytes, more...)
	return b
}

// replace returns a buffer that holds rest, which may be b's own tail, or nil if rest is empty.
// b may be nil, and must not be used afterwards.
func (b *inputBuffer) replace(rest []byte) *inputBuffer {
	if b != nil && cap(b.bytes) == inputBufferSize(len(rest)) {
		b.bytes = append(b.bytes[:0], rest...)
		return b
	}
	var other *inputBuffer
	if len(rest) > 0 {
		other = newInputBuffer(len(rest))
		other.bytes = append(other.bytes, rest...)
	}
	b.free()
	return other
}
