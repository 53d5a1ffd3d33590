package replication

import (
	"time"

	"rookery/internal/model/membership"
	"rookery/jute"
)

// Status is a server's part in its ensemble at one moment, for monitoring.
type Status struct {
	// State is looking, following, leading or observing.
	State string
	// Phase is election, discovery, synchronization or broadcast.
	Phase string
	// Leader is -1 while looking.
	Leader  membership.ServerID
	Epoch   jute.Epoch
	Members *membership.Config
	// Uptime is how long the server has been in service in this role.
	Uptime time.Duration
	// Learners are a leader's, or the observers of a follower.
	Learners     []LearnerStatus
	PendingSyncs int
	// The proposal sizes cover the last epoch that this server led. They are -1 if it proposed nothing.
	LastProposalSize, MinProposalSize, MaxProposalSize int

	Counters
}

// LearnerStatus describes a server that takes its txns from this one.
type LearnerStatus struct {
	ID                      membership.ServerID
	Observer, Voter, Synced bool
}

// Counters count from the server's start.
type Counters struct {
	// Proposals and Commits are the txns that it has broadcast as leader.
	Proposals, Commits int64
	// Snaps and Diffs count how this server has brought learners up to date. A TRUNC counts as a DIFF.
	Snaps, Diffs int64
	Elections    int64
	// ElectionTime is the time until a leader is chosen. SyncTime is the time from then until a learner serves.
	ElectionTime, SyncTime Timing
}

// Timing sums up some durations.
type Timing struct {
	Count         int64
	Sum, Min, Max time.Duration
}

// Add includes one more duration.
func (t *Timing) Add(d time.Duration) {
	if t.Count == 0 {
		t.Min = d
	}
	t.Count, t.Sum, t.Min, t.Max = t.Count+1, t.Sum+d, min(t.Min, d), max(t.Max, d)
}
