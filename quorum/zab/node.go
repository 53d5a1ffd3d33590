// Package zab is ZooKeeper's election and atomic broadcast (ZAB) as a state
// machine. It opens no socket, starts no goroutine and reads no clock: events
// and the time go in through a Node's methods, and effects come out as calls on
// its Host and its Replica. One goroutine calls a Node.
//
// A Node is in one of three roles. While it is looking, election.go runs fast leader election. As a leader it
// establishes an epoch (leader.go), brings each learner up to date (sync.go), and then proposes and commits txns
// (broadcast.go). As a follower or observer it does the other half of each step (follower.go).
//
// Safety rests on four rules, and not on who wins an election:
//   - A leader proposes only in an epoch that a quorum accepted for the first time from it, and only if none of them
//     had a newer history than its own.
//   - A learner stores the leader's history, then the epoch, and only then acknowledges NEWLEADER.
//   - A txn is acknowledged once it is durable, and committed once a quorum has acknowledged it.
//   - Bringing a learner up to date never takes from it a txn that is in the leader's history.
package zab

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// Instant is the time since some start that the host chooses.
type Instant = time.Duration

const never Instant = math.MaxInt64

// Causes of a closed link that the Node acts on.
var (
	ErrUnreachable = errors.New("cannot connect to the leader")
	ErrDiffFailed  = errors.New("cannot send the txns that it lacks")
)

// Host is the network as a Node sees it. No call blocks or calls the Node back,
// and a call about a link that has closed does nothing.
type Host interface {
	// SendVote may lose the message. The host reports each new election link with PeerUp.
	SendVote(to membership.ServerID, n wire.Notification)
	// Dial opens a link to a quorum port. Messages sent meanwhile wait for it.
	Dial(leader membership.ServerID) replication.LinkID
	// DialMaster is Dial for a follower's observerMasterPort.
	DialMaster(follower membership.ServerID) replication.LinkID
	// Send takes over the message's reference. The host closes a link whose queue passes its bound.
	Send(replication.LinkID, wire.Message)
	// Transfer queues bulk data behind what was sent, and calls Transferred when it is written.
	Transfer(replication.LinkID, Transfer)
	// Close drops a link, with whatever is queued on it.
	Close(replication.LinkID)
	// Finish closes a link once what is queued has been delivered, or a short time has passed.
	Finish(replication.LinkID)
	// SetMembers gives the addresses of the committed membership, and of the proposed one if there is one.
	SetMembers(members, next *membership.Config)
	// Admit passes a learner's forwarded requests and session touches to the Sequencer from now on.
	Admit(replication.LinkID, replication.Sequencer)
	// Uplink returns a handle that forwards requests on a dialled link.
	Uplink(replication.LinkID) Uplink
	// Post queues a call for the goroutine that runs the Node. Calls run in the order in which they
	// were posted. Unlike the other methods, it is called from other goroutines than the Node's.
	Post(func(*Node))
	// Complain logs a warning at a bounded rate. It is for those that another machine can cause as often as it likes.
	Complain(message string, args ...any)
	// Fail reports that the disk has failed and the Node has stopped.
	Fail(error)
}

// Uplink is a learner's link to its leader. Any goroutine may call it.
type Uplink interface {
	replication.Uplink
	// Unsent returns how many of the bytes given to Forward still wait to be written.
	Unsent() int64
}

// Config is what a Node needs. Every field must be set, unless it says otherwise.
type Config struct {
	ID membership.ServerID
	// Members is committed. Next is proposed, or nil. The Node keeps both up to date.
	Members, Next *membership.Config
	// Store is nil if reconfiguration is disabled.
	Store replication.ConfigStore

	Tick                 time.Duration
	InitLimit, SyncLimit int
	// Lease takes the place of syncLimit among servers that have terms with each other. See LeaseFor.
	Lease time.Duration
	// Sender must be drawn anew at each start.
	Sender replication.Sender
	// LongestDiff is the most txns that a learner is sent in place of a snapshot.
	LongestDiff int64
	// NearlyCaughtUp is how many txns a learner may be behind when it joins the broadcast.
	NearlyCaughtUp int64
	// ObserverMasters makes a follower serve observers, and makes an observer connect to a follower in place of the
	// leader.
	ObserverMasters bool
	// Initialized means that the operator has allowed this server to vote with the history that it has.
	Initialized bool
	// JavaPasswords asks the ensemble for Java's session passwords.
	JavaPasswords bool

	Replica replication.Replica
	Host    Host
	Logger  *slog.Logger
}

// Node is one server's part in an ensemble.
type Node struct {
	Config
	configText []byte
	now        Instant
	stopped    bool

	// accepted and current are ZooKeeper's acceptedEpoch and currentEpoch. They change only after the disk has.
	accepted, current jute.Epoch
	incomplete        bool

	election
	outsider
	tracer
	pulse
	// learners are the links accepted, oldest first.
	learners []*learner
	// At most one of these is set. Neither is while looking.
	leading   *leader
	following *follower
	// observerMaster is set while the Node is a follower that serves observers.
	observerMaster *observerMaster
	// diffFailed holds the learners to which the log could not be sent, so that they get a SNAP next time. It survives
	// elections, because dropping such a learner can cost the leader its quorum.
	diffFailed map[membership.ServerID]bool
	// holdersChanged makes the next Expire call reviewHolders.
	holdersChanged bool
	// mastersTried counts an observer's attempts to connect, so that each goes to another follower.
	mastersTried int

	// failedJoins counts attempts to follow since one last led to service.
	failedJoins int
	// wantSnapshot makes the next attempt to follow ask for a SNAP.
	wantSnapshot bool
	// handOverUntil is the end of the wait for a leader that a reconfiguration has named. Until then, a closed port
	// does not mean that a server is down.
	handOverUntil Instant

	// roster is the only field that another goroutine reads: the sequence stage's, through a leaderHandle.
	roster atomic.Pointer[replication.Roster]

	counters      replication.Counters
	proposalSizes proposalSizes
	// changedAt is when the Node last started an election, chose a leader or began to serve.
	changedAt Instant
}

// Start returns a Node that has begun to look for a leader.
func Start(config Config, now Instant) *Node {
	n := &Node{Config: config, diffFailed: map[membership.ServerID]bool{}, configText: config.Members.Text(), now: now}
	n.proposalSizes = noProposals
	n.accepted, n.current = n.Replica.Epochs()
	if last := n.Replica.History().Last(); last > 0 {
		// A standalone server's zxid can overflow into the epoch bits, so its history may be in an epoch that was never
		// accepted.
		n.accepted = max(n.accepted, last.Epoch())
	}
	if ok := n.dropLeftoverOrigin(); !ok {
		return n
	}
	if ok := n.loadRecovery(); !ok {
		return n
	}
	n.incomplete = n.Replica.Incomplete()
	if n.Initialized {
		if ok := n.storeIncomplete(false); !ok {
			return n
		}
	}
	n.publishConfig()
	n.startElection(errors.New("the server has started"))
	return n
}

// Stop ends service and closes every link. The Node ignores all later events.
func (n *Node) Stop() {
	if !n.stopped {
		n.stopped = true
		n.leaveRole()
	}
}

// SetTime sets the time of the events that follow. It fires no timer. After a stall, the Node thus reads the messages
// that have waited before Expire can time their senders out.
func (n *Node) SetTime(now Instant) {
	n.noteStall(now)
	n.now = now
}

// Deadline returns when Expire next has work.
func (n *Node) Deadline() Instant {
	if n.inService() {
		return min(n.roleDeadline(), n.nextBeat)
	}
	return n.roleDeadline()
}

func (n *Node) roleDeadline() Instant {
	switch {
	case n.stopped:
		return never
	case n.leading != nil:
		return n.leading.nextPing
	case n.observerMaster != nil:
		return min(n.following.deadline(), n.observerMaster.nextPing)
	case n.following != nil:
		return n.following.deadline()
	default:
		return min(n.resendAt, n.decideAt, n.waitingDeadline())
	}
}

// Expire must be called after each run of events. It finishes the work that they have left, and fires the timers that
// are due.
func (n *Node) Expire() {
	n.beat()
	n.expireRole()
	n.renewAnswering()
	n.reviewHolders()
}

func (n *Node) expireRole() {
	switch {
	case n.now < n.roleDeadline():
	case n.leading != nil:
		n.leading.ping()
		n.leading.callAbsentVoters()
		n.leading.checkSupport()
	case n.observerMaster != nil && n.now < n.following.deadline():
		n.observerMaster.ping()
	case n.following != nil:
		n.following.expire()
	case n.now >= n.waitingDeadline():
		n.disconnectLearners()
	default:
		n.expireElection()
	}
}

// Receive handles a message from a link, and takes over its reference.
func (n *Node) Receive(link replication.LinkID, m wire.Message) {
	defer m.Release()
	if f := n.following; f != nil && f.link == link {
		n.hear(&f.contact)
		if err := f.receive(&m); err != nil && !n.stopped {
			f.leave(err)
		}
	} else if l := n.learnerOn(link); l != nil {
		n.hear(&l.contact)
		if err := n.receiveFromLearner(l, &m); err != nil {
			n.drop(l, err)
		}
	}
}

// Progress reports that bytes are moving on a link, in a transfer too long to wait for in silence.
func (n *Node) Progress(link replication.LinkID) {
	if f := n.following; f != nil && f.link == link {
		n.hear(&f.contact)
	} else if l := n.learnerOn(link); l != nil {
		n.hear(&l.contact)
	}
}

// Closed reports that a link has failed.
func (n *Node) Closed(link replication.LinkID, cause error) {
	if f := n.following; f != nil && f.link == link {
		f.closed(cause)
	} else if l := n.learnerOn(link); l != nil {
		if errors.Is(cause, ErrDiffFailed) {
			n.diffFailed[l.ID] = true
		}
		n.drop(l, cause)
	}
}

// Logged reports that the log is durable through zxid. It must reach the Node before any event that happened after it.
// Otherwise it could arrive after a truncation, and acknowledge txns that are gone.
func (n *Node) Logged(zxid jute.Zxid) {
	if n.leading != nil {
		n.leading.loggedThrough(zxid)
	} else if n.following != nil {
		n.following.acknowledge(zxid)
	}
	if n.observerMaster != nil {
		n.observerMaster.loggedThrough(zxid)
	}
}

// leaveRole leaves whatever role the Node has.
func (n *Node) leaveRole() {
	if n.leading != nil || n.following != nil {
		n.Replica.StopServing()
	}
	if s := n.activeBroadcaster(); s != nil {
		s.releaseThrough(s.proposed)
	}
	if n.leading != nil {
		n.leading.abandonStepDown()
		n.leading.dropDeferred()
	}
	if n.following != nil {
		n.Host.Close(n.following.link)
	}
	n.leading, n.following, n.observerMaster = nil, nil, nil
	n.disconnectLearners()
}

// diskSucceeded reports whether err is nil, and stops the Node if it is not. The methods that write to the disk return
// its result, and their callers must return at once on false.
func (n *Node) diskSucceeded(operation string, err error) bool {
	if err != nil && !n.stopped {
		n.Stop()
		n.Host.Fail(fmt.Errorf("%s: %w", operation, err))
	}
	return err == nil
}

func (n *Node) flush() bool { return n.diskSucceeded("flushing the log", n.Replica.Flush()) }

func (n *Node) storeAcceptedEpoch(epoch jute.Epoch) bool {
	err := n.Replica.SetAcceptedEpoch(epoch)
	if !n.diskSucceeded("storing acceptedEpoch", err) {
		return false
	}
	n.accepted = epoch
	return true
}

func (n *Node) storeCurrentEpoch(epoch jute.Epoch) bool {
	if epoch == n.current {
		return true
	}
	err := n.Replica.SetCurrentEpoch(epoch)
	if !n.diskSucceeded("storing currentEpoch", err) {
		return false
	}
	n.current = epoch
	return true
}

func (n *Node) publishConfig() { n.Replica.SetConfig(n.configText, n.Members.Version) }

func (n *Node) initTimeout() time.Duration { return n.Tick * time.Duration(n.InitLimit) }
func (n *Node) syncTimeout() time.Duration { return n.Tick * time.Duration(n.SyncLimit) }

// nextZxid returns the zxid that follows zxid in epoch. If zxid is from an earlier epoch, that is the epoch's first.
func nextZxid(zxid jute.Zxid, epoch jute.Epoch) jute.Zxid {
	return max(zxid, jute.NewZxid(epoch, 0)) + 1
}

func errUnexpected(m *wire.Message) error { return fmt.Errorf("unexpected %v at %v", m.Type, m.Zxid) }
