package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// member is one server of a test's ensemble.
type member struct {
	*memory
	options Options
	peer    *Peer

	logMu sync.Mutex
	logs  bytes.Buffer
}

func (m *member) Write(b []byte) (int, error) {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	return m.logs.Write(b)
}

func (m *member) logged() string {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	return m.logs.String()
}

func (m *member) stop() {
	if m.peer != nil {
		m.peer.Close()
		m.peer = nil
	}
}

type ensemble struct {
	t       *testing.T
	config  string
	members []*member
}

// freePort picks from below the kernel's range for outgoing connections, which could take the port during a restart.
func freePort(t *testing.T, taken map[int]bool) int {
	t.Helper()
	for range 1000 {
		port := 10000 + rand.IntN(20000)
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil && listener.Close() == nil && !taken[port] {
			taken[port] = true
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

func parse(t *testing.T, config string) *membership.Config {
	t.Helper()
	members, err := membership.ParseText([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	return members
}

// newEnsemble starts nothing. Its timeouts are too long to be reached on a busy machine.
func newEnsemble(t *testing.T, roles ...string) *ensemble {
	e, taken := &ensemble{t: t}, map[int]bool{}
	for i, role := range roles {
		e.config += fmt.Sprintf("server.%d=127.0.0.1:%d:%d:%s\n", i+1, freePort(t, taken), freePort(t, taken), role)
	}
	for i := range roles {
		m := &member{memory: newMemory()}
		m.options = Options{
			ID: membership.ServerID(i + 1), Members: parse(t, e.config), Tick: 50 * time.Millisecond, InitLimit: 2000, SyncLimit: 2000,
			Replica: m.memory, Logger: slog.New(slog.NewTextHandler(m, nil)),
		}
		e.members = append(e.members, m)
		t.Cleanup(func() {
			m.stop()
			if t.Failed() {
				t.Logf("server %d:\n%s", i+1, m.logged())
			}
		})
	}
	return e
}

const (
	voter    = "participant"
	observer = "observer"
)

func (e *ensemble) start(members ...*member) {
	e.t.Helper()
	for _, m := range members {
		var err error
		m.peer, err = Start(m.options)
		if err != nil {
			e.t.Fatal(err)
		}
	}
}

func (e *ensemble) await(what string, done func() bool) {
	e.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// settle waits until every running server serves the same state under one leader.
func (e *ensemble) settle() (leader *member, learners []*member) {
	e.t.Helper()
	e.await("the ensemble to settle", func() bool {
		leader, learners = nil, nil
		states, epochs, proposed := map[state]bool{}, map[jute.Epoch]bool{}, jute.Zxid(0)
		for _, m := range e.members {
			if m.peer == nil {
				continue
			}
			serving := true
			m.with(func() {
				epochs[m.current] = true
				if m.quorum != nil {
					leader, proposed = m, m.next-1
				} else {
					learners, serving = append(learners, m), m.uplink != nil
				}
			})
			states[m.applied()] = true
			if !serving {
				return false
			}
		}
		return leader != nil && len(states) == 1 && len(epochs) == 1 && (proposed.Counter() == 0 || leader.applied().Last == proposed)
	})
	return leader, learners
}

func (e *ensemble) write(leader *member, count, size int) jute.Zxid {
	e.t.Helper()
	last, err := leader.propose(count, bytes.Repeat([]byte{byte(count)}, size))
	if err != nil {
		e.t.Fatal(err)
	}
	e.await("a commit", func() bool { return leader.applied().Last >= last })
	return last
}

func (e *ensemble) wantLog(m *member, text string) {
	e.t.Helper()
	e.await(fmt.Sprintf("server %d to log %q", m.options.ID, text), func() bool { return strings.Contains(m.logged(), text) })
}

func running(t *testing.T, roles ...string) (_ *ensemble, leader *member, learners []*member) {
	t.Helper()
	e := newEnsemble(t, roles...)
	e.start(e.members...)
	leader, learners = e.settle()
	return e, leader, learners
}

func TestTxnsReachEveryServerAndSurviveEachLeader(t *testing.T) {
	e, leader, _ := running(t, observer, voter, voter, voter, observer)
	for range 5 {
		for _, shape := range [][2]int{{1, 0}, {3000, 100}, {1, 3 << 20}} {
			e.write(leader, shape[0], shape[1])
		}
		old, committed := leader, leader.applied()
		old.stop()
		leader, _ = e.settle()
		if leader.applied() != committed {
			t.Fatalf("the new leader has %+v; want %+v", leader.applied(), committed)
		}
		e.write(leader, 10, 10)
		e.start(old)
		leader, _ = e.settle()
	}
	for _, m := range e.members {
		m.stop()
		if m.config != e.config+"version=0" {
			t.Errorf("server %d published %q", m.options.ID, m.config)
		}
	}
}

func TestSingleVoterLeads(t *testing.T) {
	e, leader, _ := running(t, voter)
	if last := e.write(leader, 2, 0); last != jute.NewZxid(1, 2) {
		t.Errorf("the second txn is %v", last)
	}
}

func TestForwarding(t *testing.T) {
	e, leader, learners := running(t, voter, voter, voter, observer)
	for _, learner := range learners {
		const pairs = 500
		var packets []byte
		var want []jute.Zxid
		for i := range jute.Zxid(pairs) {
			packets = wire.AppendPacket(wire.AppendPacket(packets, wire.Request, -1, make([]byte, 1000)), wire.Request, -1, nil)
			want = append(want, max(leader.applied().Last, jute.NewZxid(leader.current, 0))+i+1)
		}
		touch := replication.Touch{Session: jute.SessionID(learner.options.ID), TimeoutMillis: 7}
		learner.with(func() {
			learner.touches = []replication.Touch{touch}
			learner.uplink.Forward(packets)
			for session := range int64(2) {
				learner.uplink.Forward(wire.AppendPacket(nil, wire.Revalidate, -1, jute.AppendInt32(jute.AppendInt64(nil, session), int32(7))))
			}
		})
		e.await("every answer", func() (done bool) {
			learner.with(func() { done = len(learner.syncedAt) == pairs && len(learner.verdicts) == 2 })
			leader.with(func() { done = done && slices.Contains(leader.touches, touch) })
			return done
		})
		if !slices.Equal(learner.syncedAt, want) || !maps.Equal(learner.verdicts, map[jute.SessionID]bool{0: true, 1: false}) {
			t.Errorf("server %d: each SYNC must follow its own write, but came at %v; verdicts %v", learner.options.ID, learner.syncedAt, learner.verdicts)
		}
		e.settle()
	}
}

func TestSync(t *testing.T) {
	orphan := func(m *member) { zxid := m.applied().Last + 1; m.add(zxid, txnPayload(zxid, []byte("orphan"))) }
	tests := []struct {
		name    string
		arrange func(leader, learner *member)
		want    []string
	}{
		{"behind", func(_, _ *member) {}, []string{"DIFF"}},
		{"behind the log", func(leader, _ *member) { leader.purge() }, []string{"SNAP"}},
		{"unreadable log", func(leader, _ *member) { leader.with(func() { leader.readErr = io.ErrUnexpectedEOF }) }, []string{"SNAP"}},
		{"hole in the log", func(leader, _ *member) {
			leader.with(func() { leader.log = slices.Delete(leader.log, 100, 101) })
		}, []string{"SNAP"}},
		{"no data", func(_, learner *member) { learner.log = []record{{state: state{Last: replication.NoHistory}}} }, []string{"SNAP"}},
		{"diverged", func(_, learner *member) { orphan(learner) }, []string{"TRUNC"}},
		{"diverged within its snapshot", func(_, learner *member) { orphan(learner); learner.committed++; learner.purge() }, []string{"TRUNC", "SNAP"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e, learner, _ := running(t, voter, voter, voter)
			e.write(learner, 3, 10)
			e.settle()
			learner.stop()
			leader, _ := e.settle()
			e.write(leader, 3*nearlyCaughtUp, 10)
			tt.arrange(leader, learner)
			learner.logs.Reset()
			e.start(learner)
			e.settle()
			e.write(leader, 1, 10)
			e.settle()
			for _, kind := range tt.want {
				e.wantLog(leader, fmt.Sprintf("sync=%s peer=%d", kind, learner.options.ID))
				e.wantLog(learner, fmt.Sprintf("sync=%s peer=%d", kind, leader.options.ID))
			}
		})
	}
}

func TestJavaLearnerGetsASnapshotInPlaceOfADiffTooLargeForItsHeap(t *testing.T) {
	e, leader, _ := running(t, voter)
	// One payload in every record keeps the test small.
	payload := txnPayload(0, make([]byte, 1<<20))
	last := e.write(leader, 200, 0)
	leader.with(func() {
		for i := range leader.log {
			leader.log[i].payload = payload
		}
	})
	for _, want := range []wire.Type{wire.Diff, wire.Snap} {
		conn, err := net.Dial("tcp", leader.options.Members.Members[0].QuorumAddr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		greeting := wire.AppendPacket(nil, wire.ObserverInfo, 0, wire.LearnerInfo{ID: 9}.Encode())
		_, _ = conn.Write(wire.AppendPacket(greeting, wire.AckEpoch, 0, wire.AckEpochData(0)))
		e.wantLog(leader, fmt.Sprintf("sync=%v peer=9 last=0x0 zxid=%v", want, last))
		if want == wire.Diff {
			_, _ = io.Copy(io.Discard, conn)
			e.wantLog(leader, "they take more than")
		}
	}
}

func TestSlowFollowerIsDroppedAndCatchesUp(t *testing.T) {
	e, leader, learners := running(t, voter, voter, voter)
	slow := learners[0]
	slow.setFull(true)
	for written := 0; !strings.Contains(leader.logged(), errTooSlow.Error()); written += 1 << 20 {
		if written > 2*minQueueLimit {
			t.Fatalf("%d MiB wait for a follower that does not read", written>>20)
		}
		e.write(leader, 1, 1<<20)
		leader.purge()
		learners[1].purge()
	}
	slow.setFull(false)
	if same, _ := e.settle(); same != leader {
		t.Error("the leader changed")
	}
}

func TestExhaustedEpochIsFollowedByANewOne(t *testing.T) {
	e, leader, _ := running(t, voter, voter, voter)
	last, err := leader.propose(1000, nil)
	if err != nil {
		t.Fatal(err)
	}
	leader.with(func() { leader.quorum.Exhausted() })
	e.wantLog(leader, "no zxids left")
	leader, _ = e.settle()
	if before := leader.applied().Last; before != last || e.write(leader, 1, 0).Epoch() <= last.Epoch() {
		t.Errorf("the history went from %v to %v, and then to %v", last, before, leader.applied().Last)
	}
}

func TestDiskFailureIsFatal(t *testing.T) {
	e := newEnsemble(t, voter)
	m, fatal := e.members[0], make(chan error, 1)
	m.diskErr, m.options.OnFatal = errors.New("no space"), func(err error) { fatal <- err }
	e.start(m)
	if err := <-fatal; !errors.Is(err, m.diskErr) || m.quorum != nil {
		t.Errorf("OnFatal got %v, and the replica leads: %v", err, m.quorum != nil)
	}
}

func TestStartNamesABusyPortAndFreesTheOther(t *testing.T) {
	e := newEnsemble(t, voter)
	m := e.members[0]
	self := m.options.Members.Members[0]
	for _, addr := range []string{self.QuorumAddr, self.ElectionAddr} {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Start(m.options); err == nil || !strings.Contains(err.Error(), addr) {
			t.Errorf("Start = %v; want an error that names %s", err, addr)
		}
		_ = listener.Close()
	}
}

func TestAddressForms(t *testing.T) {
	tests := []struct{ name, own, others string }{
		{"own line of 0.0.0.0", "0.0.0.0", "127.0.0.1"},
		{"host names", "localhost", "localhost"},
		{"IPv6 syntax", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e := newEnsemble(t, voter, voter, voter)
			for _, m := range e.members {
				key := fmt.Sprintf("server.%d=", m.options.ID)
				config := strings.Replace(strings.ReplaceAll(e.config, "127.0.0.1", tt.others), key+tt.others, key+tt.own, 1)
				m.options.Members = parse(t, config)
			}
			e.start(e.members...)
			leader, _ := e.settle()
			e.write(leader, 1, 0)
		})
	}
}

// An empty label makes the resolver fail without asking any server.
func TestNamesThatDoNotResolveStopNobody(t *testing.T) {
	e := newEnsemble(t, voter, voter, voter)
	for _, m := range e.members {
		m.options.Members = parse(t, strings.Replace(e.config, "server.1=127.0.0.1", "server.1=not..yet", 1))
	}
	e.start(e.members[1:]...)
	leader, _ := e.settle()
	e.write(leader, 1, 0)
	e.start(e.members[0])
	e.wantLog(e.members[0], "cannot listen yet")
}

func TestObserversThatOnlyTheyThemselvesList(t *testing.T) {
	e := newEnsemble(t, observer, voter, voter, observer)
	lines := strings.SplitAfter(e.config, "\n")
	for _, m := range e.members[1:3] {
		m.options.Members = parse(t, lines[1]+lines[2])
	}
	e.start(e.members...)
	leader, _ := e.settle()
	e.write(leader, 5, 0)
	e.settle()
}

func TestStrayConnectionsAreClosedAndDisturbNothing(t *testing.T) {
	e, leader, _ := running(t, voter, voter, voter)
	self, _ := leader.options.Members.Member(leader.options.ID)
	web := []byte("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
	for _, stray := range []struct {
		addr  string
		bytes []byte
	}{
		{self.ElectionAddr, web},
		{self.ElectionAddr, wire.Greeting{ID: self.ID, ElectionAddr: self.ElectionAddr}.Encode()},
		{self.QuorumAddr, web},
		{self.QuorumAddr, wire.AppendPacket(nil, wire.Request, -1, []byte("early"))},
		{self.QuorumAddr, wire.AppendPacket(nil, wire.Ack, 1<<32|1, nil)},
		{self.QuorumAddr, wire.AppendPacket(nil, wire.FollowerInfo, 0, wire.LearnerInfo{ID: self.ID}.Encode())},
	} {
		conn, err := net.Dial("tcp", stray.addr)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write(stray.bytes)
		if answer, _ := io.ReadAll(conn); len(answer) > 0 {
			t.Errorf("%q was answered with %q", stray.bytes, answer)
		}
		_ = conn.Close()
	}
	if last := e.write(leader, 1, 0); last.Counter() != 1 {
		t.Errorf("the first txn is %v", last)
	}
}
