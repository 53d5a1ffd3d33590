// Package quorum makes a replica a member of an ensemble. It speaks ZooKeeper's
// own election and broadcast protocols, so the other members may be Java servers.
//
// The protocol itself is a state machine, zab.Node, which one goroutine runs. This package gives it sockets, TLS,
// logins and timers. Each link between a leader and a learner has a reader goroutine and a writer goroutine. They do
// all the work that is needed for each txn, so the state machine sees only batches and ranges of zxids.
package quorum

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rookery/internal/model/membership"
	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/internal/security/tlsconf"
	"rookery/jute"
	"rookery/quorum/zab"
)

// Options configures a Peer.
type Options struct {
	// ID must be one of Members or of Next.
	ID membership.ServerID
	// Next is the membership that was proposed when the server last stopped, or nil.
	Members, Next *membership.Config
	// Store keeps each new membership. Nil disables reconfiguration.
	Store replication.ConfigStore
	// Tick is tickTime. InitLimit and SyncLimit are in ticks. All must be positive.
	Tick                 time.Duration
	InitLimit, SyncLimit int
	// ObserverMasterPort, if not zero, is where a follower serves observers, and where an observer looks for one.
	ObserverMasterPort int
	// Initialized means that the operator has allowed this server to vote with the history that it has, even an empty
	// one.
	Initialized bool
	// JavaPasswords asks the ensemble for Java's session passwords.
	JavaPasswords bool
	// Network is "tcp4" to keep off IPv6. Empty means "tcp".
	Network string
	// ListenOnAllIPs binds the ports on every interface, not only on the own line's host.
	ListenOnAllIPs bool
	TCPKeepAlive   bool
	// ConnectTimeout bounds each dial, and the handshake of each accepted connection. Zero means 5 seconds.
	ConnectTimeout time.Duration
	// SSLQuorum dials with TLS and accepts nothing else. PortUnification accepts both, whatever it dials with. Either needs TLS.
	SSLQuorum, PortUnification bool
	TLS                        *tlsconf.Source
	// SASL is nil if servers do not log in to each other.
	SASL *auth.Peers
	// MaxBuffer is jute.maxbuffer. A large one raises the bounds on packets and queues.
	MaxBuffer int
	// Replica must not be serving yet. The Peer calls its OnLogged and OnProgress.
	Replica replication.Replica
	// Logger is slog.Default if nil.
	Logger *slog.Logger
	// OnFatal is called at most once, on a goroutine of its own, when the disk has
	// failed and the Peer has left the ensemble. It may call Close.
	OnFatal func(error)

	// lookUp resolves this server's own name. Nil is the system's resolver.
	lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

const (
	defaultConnectTimeout = 5 * time.Second
	// longestDiff and nearlyCaughtUp are counts of txns. See zab.Config.
	longestDiff    = 1_000_000
	nearlyCaughtUp = 10_000
	// After warningBurst warnings about other machines' connections, only one a second is logged.
	warningBurst = 20
	// finishWait is how long a leader that steps down tries to deliver what it has queued.
	finishWait = 500 * time.Millisecond
)

// Peer is a running member of an ensemble.
type Peer struct {
	options Options
	dialer  net.Dialer
	// serverTLS is nil if TLS is not accepted.
	serverTLS *tls.Config
	warnings  *rate.Limiter

	addressBook atomic.Pointer[addressBook]
	// The ports belong to the goroutine that runs the state machine.
	electionPort, quorumPort, masterPort port

	// ctx ends every goroutine and connection.
	ctx      context.Context
	cancel   context.CancelFunc
	routines sync.WaitGroup
	// Close ends leaving, which stops the state machine. finishing counts the links that are still delivering their
	// last packets, and ctx ends after them.
	leaving   context.Context
	leave     context.CancelFunc
	finishing sync.WaitGroup

	// inbox holds the calls that wait for the state machine. Its producers bound it: each link's reader by maxBacklog,
	// and the sequence stage by its limit on requests in flight.
	inbox *mpsc.Inbox[event]
	// links belongs to the goroutine that runs the state machine.
	links         map[replication.LinkID]*link
	lastLink      atomic.Uint64
	electionLinks electionLinks
	// progressed tells the reader of the leader's link that the replica may have room again.
	progressed chan struct{}
}

// event runs on the state machine's goroutine.
type event func(*zab.Node)

// Start binds the election and quorum ports and begins to look for a leader. If the
// server's own host name does not resolve to this machine yet, it binds them later,
// and it moves them whenever the name does.
func Start(options Options) (*Peer, error) {
	if options.Members == nil || options.Replica == nil {
		return nil, errors.New("a quorum peer needs Members and a Replica")
	}
	if options.Next != nil && options.Store == nil {
		return nil, errors.New("a quorum peer needs a Store to finish a reconfiguration")
	}
	known, found := &addressBook{members: options.Members, next: options.Next}, false
	known.self, found = known.find(options.ID)
	if !found {
		return nil, fmt.Errorf("myid is %d, but there is no server.%d line", options.ID, options.ID)
	}
	if options.Tick <= 0 || options.InitLimit <= 0 || options.SyncLimit <= 0 {
		return nil, fmt.Errorf("tickTime (%v), initLimit (%d) and syncLimit (%d) must be positive in an ensemble",
			options.Tick, options.InitLimit, options.SyncLimit)
	}
	usesTLS := options.SSLQuorum || options.PortUnification
	if usesTLS && options.TLS == nil {
		return nil, errors.New("a quorum peer needs certificates for sslQuorum or portUnification")
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.lookUp == nil {
		options.lookUp = net.DefaultResolver.LookupNetIP
	}
	options.Network = cmp.Or(options.Network, "tcp")
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, defaultConnectTimeout)

	p := &Peer{options: options, inbox: mpsc.NewInbox[event](), links: map[replication.LinkID]*link{}}
	p.progressed = make(chan struct{}, 1)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.leaving, p.leave = context.WithCancel(p.ctx)
	p.addressBook.Store(known)
	p.dialer = net.Dialer{Timeout: options.ConnectTimeout, KeepAlive: p.keepAlive()}
	p.warnings = rate.NewLimiter(1, warningBurst)
	if usesTLS {
		p.serverTLS = options.TLS.Server(options.Logger)
	}
	p.electionLinks.byID = map[membership.ServerID]*electionLink{}
	if err := p.listen(false); err != nil {
		p.cancel()
		p.Close()
		return nil, err
	}
	options.Replica.OnLogged(func(zxid jute.Zxid) { p.inbox.Push(func(n *zab.Node) { n.Logged(zxid) }) })
	options.Replica.OnProgress(p.noteProgress)
	p.routines.Go(p.run)
	return p, nil
}

// Close leaves the ensemble, takes the replica out of service and frees the ports.
// A leader first gives its learners a moment to receive what it has committed.
// When Close returns, the replica gets no more calls.
func (p *Peer) Close() {
	p.leave()
	p.routines.Wait()
}

// keepAlive returns the value that package net takes for its default period, or for no keep-alive.
func (p *Peer) keepAlive() time.Duration {
	if p.options.TCPKeepAlive {
		return 0
	}
	return -1
}

func (p *Peer) lease() time.Duration {
	return zab.LeaseFor(p.options.Tick * time.Duration(p.options.SyncLimit))
}

// run drives the state machine.
func (p *Peer) run() {
	clock := scheduler.System{} // The replica's, to which the Node gives instants.
	start := clock.Now()
	node := zab.Start(zab.Config{
		ID: p.options.ID, Members: p.options.Members, Next: p.options.Next, Store: p.options.Store,
		Tick: p.options.Tick, InitLimit: p.options.InitLimit, SyncLimit: p.options.SyncLimit,
		Lease: p.lease(), Sender: replication.NewSender(rand.Uint64()),
		LongestDiff: longestDiff, NearlyCaughtUp: nearlyCaughtUp, ObserverMasters: p.options.ObserverMasterPort != 0,
		Initialized: p.options.Initialized, JavaPasswords: p.options.JavaPasswords,
		Replica: p.options.Replica, Host: host{p}, Logger: p.options.Logger,
	}, start)
	defer func() {
		node.Stop()
		p.finishing.Wait()
		p.cancel()
	}()

	// The timer is moved only to an earlier time, since most events push the deadline back.
	alarm := node.Deadline()
	timer := time.NewTimer(alarm - clock.Now())
	defer timer.Stop()
	var events []event
	for last := false; !last; {
		rang := false
		select {
		case <-p.inbox.Ready():
		case <-timer.C:
			rang = true
		case <-p.leaving.Done():
			last = true
		}
		node.SetTime(clock.Now())
		events = p.inbox.Drain(events)
		for _, handle := range events {
			handle(node)
		}
		node.Expire()
		if deadline := node.Deadline(); rang || deadline < alarm {
			alarm = deadline
			timer.Reset(alarm - clock.Now())
		}
	}
}
