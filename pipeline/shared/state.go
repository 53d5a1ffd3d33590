// Package shared is the little memory that the stages share. Each field of State names who writes it.
//
// Nothing here waits for I/O or for another stage, wakes anyone or reads a
// clock. The locks are held briefly. The tree's comes first, and the others never nest.
package shared

import (
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	"rookery/internal/model/session"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
)

// State is one server's shared memory.
type State struct {
	// These never change.
	Limits    Limits
	Authority *auth.Authority
	Logger    *slog.Logger

	// Tree is changed by apply alone.
	Tree Tree
	// Frontends has an entry for each frontend.
	Frontends  []*Frontend
	Watermarks Watermarks

	// Service is nil out of service. The role's state machine writes it.
	Service atomic.Pointer[message.Service]
	// LeaseEnd is the instant from which no request may be taken. Role clears it for each Service, and the quorum moves it.
	LeaseEnd atomic.Int64
	// LightWritesUntil is how long the frontends expect writes from light connections. They all write it.
	LightWritesUntil atomic.Int64
	// LightWritesElsewhere is the same of any member. The quorum writes it.
	LightWritesElsewhere atomic.Bool
	// Admission is nil while every client is welcome. The drain stage writes it.
	Admission atomic.Pointer[message.Admission]

	// Credits bounds the requests in flight. A frontend reserves credit for a job once, before it
	// sends it on, and returns it when the job is back. So no stage ever waits for room in the next one's queue.
	Credits *mpsc.Credits
	// Frontends queue in these when credit, or room for a large reply, runs short.
	CreditLine, RoomLine Line

	// Connections is written by the frontends.
	Connections Directory
	// Heard is filled by the frontends, and emptied by the sequence stage, or on a learner by the leader's pings.
	Heard Heard
	// Local is written by the frontends, and by the stage that expires local sessions.
	Local LocalSessions
	// SessionIDs is drawn on by the frontends.
	SessionIDs *session.IDs
	// Resumes is counted by the frontends, for txn.ResumeXid.
	Resumes atomic.Uint32
	// TurnedAway is filled by the frontends, and emptied by the drain stage.
	TurnedAway SessionSet
	// Passwords is replaced by the driver, when the ensemble agrees on a change.
	Passwords atomic.Pointer[session.Passwords]

	Budget Budget
	// Space is written by the log and by the snapshot worker, whenever one of them measures the disk.
	Space Space
	// NextSnapshot is set by the snapshot worker, and taken by apply.
	NextSnapshot atomic.Pointer[SnapshotTrigger]

	// Failure is written by the driver, once, when nothing more may be logged or acknowledged.
	Failure atomic.Pointer[error]
	// DigestMismatches is counted by apply, and by the snapshot worker while it replays the log.
	DigestMismatches atomic.Int64
	// Timeline is written by the driver, and Namespaces by it and the frontends. They only feed figures.
	Timeline   Timeline
	Namespaces Namespaces
	// Warnings are those that more than one stage or frontend gives.
	Warnings struct{ Digest, LargeReply, Closed, Sessions Warning }
}

// Options size a State.
type Options struct {
	Limits    Limits
	Authority *auth.Authority
	Logger    *slog.Logger
	Frontends int
	// MemoryBytes is the budget of the whole server.
	MemoryBytes int64
	// RequestsInFlight is the most of all connections together.
	RequestsInFlight int
}

// New returns a State with an empty tree. A small memory budget shrinks the limits on queues.
func New(options Options) *State {
	s := &State{Limits: options.Limits, Authority: options.Authority, Logger: options.Logger}
	s.Budget.Total = options.MemoryBytes
	s.Limits.BytesInFlight = s.Budget.QueueLimit(s.Limits.BytesInFlight)
	s.Limits.Unapplied = s.Budget.QueueLimit(s.Limits.Unapplied)

	for range options.Frontends {
		s.Frontends = append(s.Frontends, s.Tree.addFrontend())
	}
	s.Tree.contents.Tree = tree.New(tree.Options{})
	s.Credits = mpsc.NewCredits(mpsc.Cost{Items: int64(options.RequestsInFlight), Bytes: int64(s.Limits.BytesInFlight)})
	s.CreditLine.Available = s.Credits.Available
	s.LeaseEnd.Store(int64(scheduler.Never))
	s.Passwords.Store(new(session.Passwords))
	s.Space.SnapshotAfter.Store(math.MaxInt64)
	s.Warnings.Digest.Burst, s.Warnings.LargeReply.Burst, s.Warnings.Closed.Burst = WarningBurst, WarningBurst, WarningBurst
	return s
}

// Err returns the Failure, or nil.
func (s *State) Err() error {
	if failure := s.Failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// IsDraining reports whether the server is sending all its clients away.
func (s *State) IsDraining() bool {
	admission := s.Admission.Load()
	return admission != nil && admission.Draining
}

// ReportMismatch only reports, as Java does: the other side may be the one that is wrong.
func (s *State) ReportMismatch(now scheduler.Instant, zxid jute.Zxid, theirs, ours txn.Digest) {
	count := s.DigestMismatches.Add(1)
	if s.Warnings.Digest.Allow(now) {
		s.Logger.Error("digest mismatch: this tree differs from that of the server that wrote the txn",
			"zxid", zxid, "theirs", fmt.Sprintf("%#x", theirs), "ours", fmt.Sprintf("%#x", ours), "count", count)
	}
}
