package sequence

import (
	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Out is what one Step has to tell the others. The driver sends its parts in this
// order: a job must be with apply before its txns can commit.
type Out struct {
	// Jobs and Verdicts are for apply.
	Jobs     []*message.Job
	Verdicts []message.Answer
	// ToQuorum is for the Leader of Service.
	ToQuorum []ForQuorum
	Service  *message.Service
	// Sequenced are the learners' packets that the stage has finished with.
	Sequenced []*message.Forwarded
	// HeapIsFull asks for a collection.
	HeapIsFull bool

	// Done counts the commands that have been carried out. Drained answers message.DrainWrites.
	Done    int
	Drained bool
}

// ForQuorum is one call of a replication.Leader, with those of the fields that it takes.
type ForQuorum struct {
	Call    QuorumCall
	Batch   *txn.Batch
	Last    jute.Zxid
	Link    replication.LinkID
	Session jute.SessionID
	Valid   bool
	Members *membership.Config
}

// QuorumCall names a method of replication.Reconfigurer.
type QuorumCall uint8

// The calls.
const (
	Propose QuorumCall = iota
	Confirm
	AnswerSync
	AnswerRevalidate
	Reconfigure
	Exhausted
)

func (s *Stage) tellQuorum(call ForQuorum) { s.out.ToQuorum = append(s.out.ToQuorum, call) }
