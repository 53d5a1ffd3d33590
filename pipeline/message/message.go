// Package message is what the stages say to each other. It holds data only.
//
// A message belongs to one stage at a time, and sending it passes it on. The
// exceptions are a Conn, which stages share through its atomics, and a Result
// and a txn.Batch, which are read-only once sent and count their readers.
package message

import (
	"errors"
)

// Progress is a stage's answer to one call of Step.
type Progress uint8

const (
	// Idle means that the stage has nothing to do until it gets a message or its deadline comes.
	Idle Progress = iota
	// More asks for another Step at once.
	More
	// Blocked means that the stage has work, but that a later stage must catch up first.
	Blocked
)

// Call stands for a goroutine outside the stages that waits for an answer. A stage
// fills in Err and lists the call in its Out. The driver then calls Done, which does not block.
type Call struct {
	Err  error
	Done func()
}

// ErrNotServing answers whatever needs a server that is in service.
var ErrNotServing = errors.New("the server is not serving: it has no quorum, or is stopping")

// MaxPooled is the largest buffer that is worth keeping for reuse.
const MaxPooled = 2 << 20
