package replication

import "rookery/jute"

// Tracing is what lets a server tell from the history what became of its clients' requests, and whether their sessions
// have moved. A server has it if the leader, and any observer master in between, is a Rookery that offers it. Such a
// leader logs each resume as a txn, and takes a learner's requests only from its newest Stream.
type Tracing struct {
	Enabled bool
	// After is an epoch above which every leader that has served has logged its resumes.
	After jute.Epoch
	// Stream marks the requests that a learner forwards. It is Unmarked on a leader, and without Enabled.
	Stream Stream
}

// Stream names the requests that one learner forwards in one stretch of serving. It travels in the zxid field of each
// REQUEST, and holds a Sender and a turn that rises with each stretch in an epoch.
type Stream int64

// Sender is a random number that stands for one process of a learner.
type Sender int64

// Unmarked is the stream of Java's requests, whose zxid field is -1.
const Unmarked Stream = 0

// StreamIn returns the stream that a REQUEST's zxid field names.
func StreamIn(field jute.Zxid) Stream { return Stream(max(field+1, 0)) }

// Field returns the stream as a REQUEST's zxid field.
func (s Stream) Field() jute.Zxid { return jute.Zxid(s - 1) }

const (
	turnBits, senderBits = 23, 40
	// LastTurn is the last that a Stream can hold.
	LastTurn = 1<<turnBits - 1
)

// NewSender takes what it needs of a random number.
func NewSender(random uint64) Sender { return Sender(random >> (64 - senderBits)) }

// Stream returns the sender's stream of one turn, which counts from 1.
func (s Sender) Stream(turn int) Stream { return Stream(s<<turnBits) | Stream(turn) }

// IsMarked is false for Unmarked.
func (s Stream) IsMarked() bool { return s != Unmarked }

// Sender returns whose stream it is. The streams of one sender compare as their turns do.
func (s Stream) Sender() Sender { return Sender(s >> turnBits) }

// OpResume is the type of the REQUEST that takes the place of REVALIDATE in a marked stream. Its body is the timeout,
// and its answer is a txn.
const OpResume jute.Op = -100
