package message

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"

	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// Conn is what the other stages know of a client's connection. The plain
// fields are fixed before any of them sees it.
type Conn struct {
	// Frontend and Slot say where the rest of the connection is.
	Frontend, Slot int32
	Session        jute.SessionID
	TimeoutMillis  int32

	// Its frontend writes these. Local means that the session is known to this server alone.
	IsClosed, Local atomic.Bool
	// Superseded is set by the frontend on which the session has resumed, or by apply if that was on another server.
	Superseded atomic.Bool
	// HasSession belongs to apply. It means that the history has come past the start or the resume of this connection.
	HasSession bool
	// Heard is set while it is in a shared.Heard.
	Heard atomic.Bool
	// KeptWaitingSince is when the server stopped reading it for reasons of its own, or zero.
	KeptWaitingSince atomic.Int64
}

// Timeout returns the session's timeout.
func (c *Conn) Timeout() time.Duration { return time.Duration(c.TimeoutMillis) * time.Millisecond }

// Job is the requests that one connection sent on together. Its frontend lends it to the sequence
// or forward stage, which passes it to apply. It comes back with the last reply. If its Service
// ends first, it comes back when the next begins, and may then be sent again.
type Job struct {
	Conn *Conn
	// From and Who are the client's address and identities when the requests arrived.
	From netip.Addr
	Who  []auth.Identity
	// Unanswered holds the length-prefixed requests that have no reply yet, each with a whole header. Apply shortens it.
	Unanswered []byte
	// SentIn is the Service in which its frontend last sent it on.
	SentIn *Service
	// Local means that the session was local when the requests arrived.
	Local bool
	// Dropped is set by a later stage if the session has left the connection. The unanswered requests get no reply.
	Dropped bool
}

// Forwarded is a run of well-formed REQUEST and REVALIDATE packets from one learner.
type Forwarded struct {
	Service *Service
	Link    replication.LinkID
	Packets *bytebufferpool.ByteBuffer
	// Credits are the link's. The driver returns them once the packets have been sequenced.
	Credits *mpsc.Credits
}

// Answer is the leader's word on one of this server's requests that make no txn.
// Answers of each kind reach apply in the order of their requests.
type Answer struct {
	// Service is the one in which the request was made. An answer that comes after its end is ignored.
	Service *Service
	Kind    AnswerKind
	// After is the txn that must be applied before a sync is answered.
	After jute.Zxid
}

// AnswerKind says what an Answer answers.
type AnswerKind uint8

// A sync gets Synced. A resume that is not traced gets one of the other two, and then Synced.
const (
	Synced AnswerKind = iota + 1
	SessionValid
	SessionInvalid
)

// Verdict returns the answer to a resume.
func Verdict(service *Service, valid bool) Answer {
	if valid {
		return Answer{Service: service, Kind: SessionValid}
	}
	return Answer{Service: service, Kind: SessionInvalid}
}
