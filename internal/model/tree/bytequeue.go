package tree

import "rookery/internal/fifo"

const (
	blockSize = 32 << 10
	// blockSlack is the least that room returns.
	blockSlack = 1 << 10
)

// byteQueue is a queue of bytes in blocks of one size, so that growing it copies nothing. It reuses its blocks: garbage
// would count in the process's memory until the next collection, and that comes seldom beside a large tree.
type byteQueue struct {
	full    fifo.Queue[[]byte]
	filling []byte
	spare   [][]byte
	size    int
}

// room returns an empty slice at the end of the queue. What is appended to it goes to pushRoom.
func (q *byteQueue) room() []byte {
	if cap(q.filling)-len(q.filling) < blockSlack {
		q.startBlock()
	}
	return q.filling[len(q.filling):]
}

// pushRoom copies nothing, unless p has outgrown the room.
func (q *byteQueue) pushRoom(p []byte) {
	if end := len(q.filling) + len(p); end <= cap(q.filling) {
		q.filling, q.size = q.filling[:end], q.size+len(p)
	} else {
		q.push(p)
	}
}

func (q *byteQueue) push(p []byte) {
	q.size += len(p)
	for {
		fits := min(len(p), cap(q.filling)-len(q.filling))
		q.filling, p = append(q.filling, p[:fits]...), p[fits:]
		if len(p) == 0 {
			return
		}
		q.startBlock()
	}
}

func (q *byteQueue) startBlock() {
	if len(q.filling) > 0 {
		q.full.Push(q.filling)
	}
	q.filling = q.emptyBlock()
}

func (q *byteQueue) emptyBlock() []byte {
	if len(q.spare) == 0 {
		return make([]byte, 0, blockSize)
	}
	block := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	return block
}

// pop returns the oldest bytes, a block at most. They are the caller's until it gives them to recycle.
func (q *byteQueue) pop() (block []byte) {
	if q.full.Empty() {
		block, q.filling = q.filling, nil
	} else {
		block = q.full.Pop()
	}
	q.size -= len(block)
	return block
}

func (q *byteQueue) recycle(block []byte) {
	if block != nil {
		q.spare = append(q.spare, block[:0])
	}
}
