package zab

import (
	"bytes"
	"slices"
	"testing"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// unreadLink keeps all that is forwarded to it.
type unreadLink struct{ bytes.Buffer }

func (l *unreadLink) Forward(packets []byte) { l.Write(packets) }
func (l *unreadLink) Unsent() int64          { return int64(l.Len()) }

func requestPacket(op jute.Op, size int) []byte {
	return wire.AppendPacket(nil, wire.Request, -1, append(jute.AppendInt32(make([]byte, 12), op), make([]byte, size)...))
}

func TestRelayRemembersWhoAsked(t *testing.T) {
	sync, write, resume := requestPacket(jute.OpSync, 0), requestPacket(jute.OpSetData, 0), wire.AppendPacket(nil, wire.Revalidate, -1, make([]byte, 12))
	s := newObserverRelay(new(unreadLink))
	s.Forwarded(7, slices.Concat(sync, write, resume))
	s.Forward(slices.Concat(resume, sync))
	if s.Forwarded(8, slices.Concat(sync, requestPacket(jute.OpCreateSession, 3))) {
		t.Error("it passed on a packet that the leader would drop the link for")
	}
	s.Forwarded(9, slices.Concat(sync, sync))
	got := []replication.LinkID{s.nextSync(), s.nextSync(), s.nextSync(), s.nextSync(), s.nextSync(), s.nextRevalidation(), s.nextRevalidation()}
	if want := []replication.LinkID{7, 0, 9, 9, 0, 7, 0}; !slices.Equal(got, want) {
		t.Errorf("the answers go to %v; want %v", got, want)
	}
}

func TestRelayRefusesObserversWhileTheLeaderDoesNotRead(t *testing.T) {
	leader := new(unreadLink)
	s, large := newObserverRelay(leader), requestPacket(jute.OpSetData, 1<<20)
	for sent := 0; s.Forwarded(7, large); sent += len(large) {
		if sent > maxRelayed {
			t.Fatalf("%d MiB wait for the leader", sent>>20)
		}
	}
	leader.Reset()
	if !s.Forwarded(7, large) {
		t.Error("it still refuses once the leader reads")
	}
}

func TestRelayRefusesTheWritesOfASessionThatHasMoved(t *testing.T) {
	write, closing, resume := requestPacket(jute.OpSetData, 9), requestPacket(jute.OpCloseSession, 0), wire.AppendPacket(nil, wire.Revalidate, -1, make([]byte, 12))
	leader := new(unreadLink)
	refusal, s := new(wire.Forwarded).AppendRefusal(nil), newObserverRelay(leader)
	s.Forwarded(7, write)
	s.Forward(slices.Concat(resume, write))
	s.Forwarded(7, slices.Concat(write, closing, write))
	s.sessionEnded(0)
	if want := slices.Concat(write, resume, write, refusal, closing, refusal); !slices.Equal(leader.Bytes(), want) || len(s.owners) > 0 {
		t.Errorf("the leader gets\n%x; want\n%x; %d sessions are still known", leader.Bytes(), want, len(s.owners))
	}
}

func TestRelayPassesEachTouchOnOnceInOrderOfArrival(t *testing.T) {
	s := newObserverRelay(new(unreadLink))
	var want []replication.Touch
	for session := jute.SessionID(100); session > 0; session-- {
		s.Touch([]replication.Touch{{Session: session, TimeoutMillis: 1}})
		want = append(want, replication.Touch{Session: session, TimeoutMillis: 2})
	}
	s.Touch(want)
	if got := s.takeTouches(); !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
	s.Touch(want[7:8])
	if got := s.takeTouches(); !slices.Equal(got, want[7:8]) {
		t.Errorf("at the next PING: got %v; want %v", got, want[7:8])
	}
}
