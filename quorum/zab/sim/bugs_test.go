package sim

import (
	"errors"
	"slices"
	"testing"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
)

// bug is a fault planted around the state machine: in its disk, its config or its
// messages. To its peers, the server then behaves as if the state machine had that bug.
type bug string

const (
	noBug                  bug = ""
	ackBeforeFsync         bug = "ACK before fsync"
	epochBeforeHistory     bug = "epoch stored before the history"
	acceptedEpochNotSynced bug = "acceptedEpoch not synced"
	voteBeforeDrain        bug = "vote before the log is drained"
	truncateNotSynced      bug = "TRUNC not synced"
	snapshotNotSynced      bug = "SNAP not synced"
	truncateIgnored        bug = "DIFF in place of TRUNC"
	holeInDiff             bug = "DIFF without the end of an epoch"
	observersCount         bug = "observers count in a quorum"
	staleLeader            bug = "a stale server wins, and nobody objects"
	oldQuorumAlone         bug = "a reconfiguration committed by the old quorum alone"
	newQuorumAlone         bug = "a reconfiguration committed by the new quorum alone"
	nextNotStored          bug = "the proposed membership not stored"
	servedBeforeUpToDate   bug = "held clients served before UPTODATE"
	servedBeforeSync       bug = "held clients served before the sync"
	syncNotConfirmed       bug = "a sync answered without a quorum"
	emptyMemberVotes       bug = "an emptied member votes"
	// riggedElection alone must do no harm.
	riggedElection bug = "a stale server wins"
)

// believed returns the membership that the servers are started with.
func (w *world) believed() *membership.Config {
	if w.bug != observersCount || len(w.members.Groups) > 0 {
		return w.members
	}
	return mustParse(ensemble(len(w.servers), 0))
}

func (b bug) alterVote(n *wire.Notification) {
	if (b == staleLeader || b == riggedElection) && n.Leader == 1 && n.Epoch >= 0 {
		n.Epoch = 1 << 20
	}
}

func (b bug) alterMessage(m *wire.Message) {
	switch {
	case b == truncateIgnored && m.Type == wire.Trunc:
		m.Type = wire.Diff
	case b == staleLeader && m.Type == wire.AckEpoch && m.Data[0] == 0:
		m.Data = wire.AckEpochData(0)
	}
}

func (b bug) alterDiff(entries []*entry) []*entry {
	for i := 1; b == holeInDiff && i < len(entries); i++ {
		if entries[i].zxid.Counter() == 1 {
			return slices.Delete(entries, i-1, i)
		}
	}
	return entries
}

// A planted bug counts as caught only by its harm: a lost txn, histories that differ or a stale read.
func TestPlantedBugsAreCaught(t *testing.T) {
	const maxSeeds = 5000
	for _, planted := range []bug{
		ackBeforeFsync, epochBeforeHistory, acceptedEpochNotSynced, voteBeforeDrain, truncateNotSynced,
		snapshotNotSynced, truncateIgnored, holeInDiff, observersCount, staleLeader,
		oldQuorumAlone, newQuorumAlone, nextNotStored, servedBeforeUpToDate, servedBeforeSync,
		syncNotConfirmed, emptyMemberVotes,
	} {
		t.Run(string(planted), func(t *testing.T) {
			for seed := range uint64(maxSeeds) {
				if err := storm(seed, planted).violation; errors.Is(err, errLost) || errors.Is(err, errDiverged) || errors.Is(err, errStale) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("not caught in %d seeds", maxSeeds)
		})
	}
}

func TestSafetyDoesNotRestOnTheElection(t *testing.T) {
	for seed := range uint64(100) {
		if err := storm(seed, riggedElection).violation; err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
