package quorum

import (
	"bufio"
	"bytes"
	"log/slog"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	dialledLink  replication.LinkID = 1
	acceptedLink replication.LinkID = 2

	fuzzedMembers = "server.1=a:1:2;3\nserver.2=b:1:2;3\nserver.3=c:1:2;3\n"
)

// unplugged is a zab.Host with no network, and a ConfigStore with no disk.
type unplugged struct {
	zab.Host
	t *testing.T
}

func (unplugged) SendVote(_ membership.ServerID, n wire.Notification) { n.Append(nil) }
func (unplugged) Dial(membership.ServerID) replication.LinkID         { return dialledLink }
func (unplugged) DialMaster(membership.ServerID) replication.LinkID   { return dialledLink }
func (unplugged) Transfer(replication.LinkID, zab.Transfer)           {}
func (unplugged) Close(replication.LinkID)                            {}
func (unplugged) Finish(replication.LinkID)                           {}
func (unplugged) SetMembers(_, _ *membership.Config)                  {}
func (unplugged) Admit(replication.LinkID, replication.Sequencer)     {}
func (unplugged) Uplink(replication.LinkID) zab.Uplink                { return newOutbox() }
func (unplugged) Post(func(*zab.Node))                                {}
func (unplugged) Complain(string, ...any)                             {}
func (unplugged) SaveActive(*membership.Config) error                 { return nil }
func (unplugged) SaveNext(*membership.Config) error                   { return nil }
func (u unplugged) Fail(err error)                                    { u.t.Errorf("a peer's bytes stopped the server: %v", err) }

func (unplugged) Send(_ replication.LinkID, m wire.Message) {
	m.Append(nil)
	m.Release()
}

// FuzzPeerPackets gives a server's readers and state machine what arrives on each of
// its ports: a call on the election port, a leader's packets, and a learner's.
func FuzzPeerPackets(f *testing.F) {
	packet, start := wire.AppendPacket, jute.NewZxid(1, 0)
	call := func(state wire.State, leader membership.ServerID) []byte {
		said := wire.Notification{Vote: wire.Vote{Leader: leader}, State: state, Round: 1, Config: []byte(fuzzedMembers)}
		return said.Append(slices.Concat(wire.Greeting{ID: 1, ElectionAddr: "a:2"}.Encode(), wire.Login{Token: []byte("token")}.Encode()))
	}
	learner := func(kind wire.Type) []byte {
		return slices.Concat(
			packet(nil, kind, 0, wire.LearnerInfo{ID: 1}.Encode()), packet(nil, wire.AckEpoch, 0, wire.AckEpochData(0)),
			packet(nil, wire.Ack, start, nil), packet(nil, wire.Ping, 0, make([]byte, 12)), packet(nil, wire.Request, -1, make([]byte, 20)))
	}
	change := (&txn.Header{Zxid: start + 2, Type: jute.OpReconfig}).Append(nil)
	change = jute.AppendInt32(jute.AppendString(jute.AppendString(change, "/zookeeper/config"), fuzzedMembers+"version=100000002"), int32(-1))
	f.Add(call(wire.Looking, 2), []byte(nil), learner(wire.FollowerInfo))
	for _, opening := range [][]byte{
		packet(nil, wire.Diff, 0, nil), packet(nil, wire.Trunc, 0, nil), wire.AppendSignature(append(packet(nil, wire.Snap, start, nil), 1, 2, 3, 4)),
	} {
		following := slices.Concat(
			packet(nil, wire.LeaderInfo, start, wire.LeaderInfoData(wire.OriginOffer{})), opening,
			packet(nil, wire.NewLeader, start, []byte(fuzzedMembers)), packet(nil, wire.UpToDate, -1, nil),
			packet(nil, wire.Inform, start+1, txnPayload(start+1, nil)), packet(nil, wire.Sync, 0, nil),
			packet(nil, wire.Revalidate, -1, wire.RevalidationData(1, true)), packet(nil, wire.Ping, 0, nil),
		)
		f.Add(call(wire.Looking, 3), following, learner(wire.ObserverInfo))
		f.Add(call(wire.Looking, 3), slices.Concat(
			following, packet(nil, wire.Proposal, start+2, change), packet(nil, wire.CommitAndActivate, start+2, jute.AppendInt64(nil, int64(3))),
		), []byte(nil))
	}

	f.Fuzz(func(t *testing.T, election, fromLeader, fromLearner []byte) {
		before := allocatedBytes()
		replica, logged := newMemory(), jute.Zxid(0)
		replica.OnLogged(func(zxid jute.Zxid) { logged = zxid })
		node := zab.Start(zab.Config{
			ID: 2, Members: parse(t, fuzzedMembers), Store: unplugged{}, Tick: time.Second, InitLimit: 5, SyncLimit: 5, Lease: time.Second,
			LongestDiff: 10, NearlyCaughtUp: 1, ObserverMasters: true, Replica: replica, Host: unplugged{t: t}, Logger: slog.New(slog.DiscardHandler),
		}, 0)
		defer node.Stop()

		readCall(node, bufio.NewReader(bytes.NewReader(election)))
		node.SetTime(time.Second / 2)
		node.Expire()
		feed(node, dialledLink, wire.NewLeaderReader(bytes.NewReader(fromLeader), minLeaderPacketLimit, replica.Receive).Read)
		node.Logged(min(logged, replica.History().Last()))
		if in := bufio.NewReader(bytes.NewReader(fromLearner)); wire.AwaitLearnerInfo(in) == nil {
			if node.State() == wire.Following {
				node.AcceptedObserver(acceptedLink)
			} else {
				node.Accepted(acceptedLink)
			}
			forward := func(packets []byte) error {
				// An observer master's Uplink is its relay, which also takes the requests of observers.
				if relay, ok := replica.uplink.(replication.Sequencer); ok {
					relay.Forwarded(acceptedLink, packets)
				}
				return nil
			}
			feed(node, acceptedLink, wire.NewLearnerReader(in, minLearnerPacketLimit, forward).Read)
		}
		node.SetTime(time.Minute)
		node.Expire()

		if size, used := len(election)+len(fromLeader)+len(fromLearner), allocatedBytes()-before; used > 16<<20+1000*uint64(size) {
			t.Errorf("%d bytes of input took %d of memory", size, used)
		}
	})
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func readCall(node *zab.Node, in *bufio.Reader) {
	greeting, err := wire.ReadGreeting(in)
	for err == nil && wire.StartsLogin(in) {
		_, err = wire.ReadLogin(in)
	}
	for err == nil && greeting.ID != node.ID {
		var said wire.Notification
		said, err = wire.ReadNotification(in)
		if err == nil {
			node.Notify(greeting.ID, said)
		}
	}
}

func feed(node *zab.Node, link replication.LinkID, read func() ([]wire.Message, error)) {
	for err := error(nil); err == nil; {
		var messages []wire.Message
		messages, err = read()
		for _, m := range messages {
			_, _ = wire.ParseTouches(m.Data)
			node.Receive(link, m)
			node.Transferred(link)
		}
	}
}
