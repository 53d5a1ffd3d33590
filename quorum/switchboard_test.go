package quorum

import (
	"slices"
	"testing"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

func requestPacket(op jute.Op, size int) []byte {
	return wire.AppendPacket(nil, wire.Request, -1, append(jute.AppendInt32(make([]byte, 12), op), make([]byte, size)...))
}

func TestSwitchboardRemembersWhoAsked(t *testing.T) {
	sync, write, resume := requestPacket(jute.OpSync, 0), requestPacket(jute.OpSetData, 0), wire.AppendPacket(nil, wire.Revalidate, -1, make([]byte, 12))
	s := newSwitchboard(newOutbox())
	s.Forwarded(7, slices.Concat(sync, write, resume))
	s.Forward(slices.Concat(resume, sync))
	if s.Forwarded(8, slices.Concat(sync, requestPacket(jute.OpCreateSession, 3))) {
		t.Error("it passed on a packet that the leader would drop the link for")
	}
	s.Forwarded(9, slices.Concat(sync, sync))
	got := []replication.LinkID{s.NextSync(), s.NextSync(), s.NextSync(), s.NextSync(), s.NextSync(), s.NextVerdict(), s.NextVerdict()}
	if want := []replication.LinkID{7, 0, 9, 9, 0, 7, 0}; !slices.Equal(got, want) {
		t.Errorf("the answers go to %v; want %v", got, want)
	}
}

func TestSwitchboardRefusesObserversWhileTheLeaderDoesNotRead(t *testing.T) {
	s, large := newSwitchboard(newOutbox()), requestPacket(jute.OpSetData, 1<<20)
	for sent := 0; s.Forwarded(7, large); sent += len(large) {
		if sent > maxRelayed {
			t.Fatalf("%d MiB wait for the leader", sent>>20)
		}
	}
	s.leader.take(nil)
	if !s.Forwarded(7, large) {
		t.Error("it still refuses once the leader reads")
	}
}

func TestSwitchboardRefusesTheWritesOfASessionThatHasMoved(t *testing.T) {
	write, closing, resume := requestPacket(jute.OpSetData, 9), requestPacket(jute.OpCloseSession, 0), wire.AppendPacket(nil, wire.Revalidate, -1, make([]byte, 12))
	refusal, s := new(wire.Forwarded).AppendRefusal(nil), newSwitchboard(newOutbox())
	s.Forwarded(7, write)
	s.Forward(slices.Concat(resume, write))
	s.Forwarded(7, slices.Concat(write, closing, write))
	s.SessionEnded(0)
	_, sent := s.leader.take(nil)
	if want := slices.Concat(write, resume, write, refusal, closing, refusal); !slices.Equal(sent.B, want) || len(s.owners) > 0 {
		t.Errorf("the leader gets\n%x; want\n%x; %d sessions are still known", sent.B, want, len(s.owners))
	}
}
