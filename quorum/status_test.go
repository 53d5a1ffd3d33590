package quorum

import (
	"slices"
	"testing"

	"rookery/internal/replication"
)

func TestStatus(t *testing.T) {
	e, leader, learners := running(t, voter, voter, observer)
	if got := leader.peer.Status(); got.LastProposalSize != -1 || got.Diffs < 2 || got.Snaps != 0 {
		t.Errorf("before any write: %+v", got)
	}
	for _, size := range []int{30, 10, 20} {
		e.write(leader, 2, size)
	}
	got, overhead := leader.peer.Status(), len(txnPayload(0, nil))
	if got.State != "leading" || got.Phase != "broadcast" || got.Leader != leader.options.ID || got.Proposals != 6 || got.Commits != 6 ||
		got.LastProposalSize != overhead+20 || got.MinProposalSize != overhead+10 || got.MaxProposalSize != overhead+30 || len(got.Learners) != 2 {
		t.Errorf("the leader has %+v", got)
	}
	for i, m := range learners {
		if want := (replication.LearnerStatus{ID: m.options.ID, Voter: i == 0, Observer: i == 1, Synced: true}); !slices.Contains(got.Learners, want) {
			t.Errorf("the learners are %+v; want %+v among them", got.Learners, want)
		}
		if own := m.peer.Status(); own.State != []string{"following", "observing"}[i] || own.Leader != got.Leader || own.SyncTime.Count != 1 {
			t.Errorf("server %d has %+v", m.options.ID, own)
		}
	}

	closed := leader.peer
	leader.stop()
	e.await("an election", func() bool { s := learners[0].peer.Status(); return s.Phase == "election" && s.Leader == -1 })
	if got := closed.Status(); got.State != "" {
		t.Errorf("a closed peer has %+v", got)
	}
}
