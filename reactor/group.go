package reactor

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"rookery/internal/scheduler"
)

// The first few refusals are all logged, and after them one in each interval.
const (
	firstWarnings   = 5
	warningInterval = 10 * time.Second
)

// Group is a server's loops and the limits that they share. Any goroutine may call its methods.
type Group struct {
	options Options
	loops   []*Loop

	unsent, unfinished, refused atomic.Int64
	// roomWantedSince is the instant at which HasRoom first said no, or Never if room has come free since.
	roomWantedSince atomic.Int64

	mu          sync.Mutex
	conns       int
	byAddress   map[netip.Addr]int
	nextWarning scheduler.Instant
}

// NewGroup makes the loops. They do nothing until each has a handler and a driver.
func NewGroup(options Options) *Group {
	options.Sizes = options.Sizes.withDefaults()
	g := &Group{options: options, byAddress: map[netip.Addr]int{}}
	g.roomWantedSince.Store(roomNotWanted)
	for range max(options.Loops, 1) {
		g.loops = append(g.loops, newLoop(g))
	}
	return g
}

// Loops returns the loops. The caller must not change the slice.
func (g *Group) Loops() []*Loop { return g.loops }

// Now reads the clock that the loops use, for a driver that must turn an alarm into a wait.
func (g *Group) Now() scheduler.Instant { return g.options.Now() }

// Admit counts a new connection from the address, or reports that a limit refuses it.
// A connection that it allows must be given to Driver.Adopt or to Forget.
func (g *Group) Admit(address netip.Addr) bool {
	g.mu.Lock()
	all, same := g.options.MaxConns, g.options.MaxConnsPerAddress
	allowed := (all <= 0 || g.conns < all) && (same <= 0 || g.byAddress[address] < same)
	if allowed {
		g.conns++
		g.byAddress[address]++
	}
	g.mu.Unlock()
	if !allowed && g.countRefusal() {
		g.options.Logger.Warn("too many connections; refused one", "from", address, "limit_per_address", same, "limit_in_all", all)
	}
	return allowed
}

// SetMaxConns replaces Options.MaxConns and Options.MaxConnsPerAddress. It closes no connection.
func (g *Group) SetMaxConns(inAll, perAddress int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.options.MaxConns, g.options.MaxConnsPerAddress = inAll, perAddress
}

// countRefusal reports whether this refusal should be logged.
func (g *Group) countRefusal() bool {
	count, now := g.refused.Add(1), g.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if count > firstWarnings && now < g.nextWarning {
		return false
	}
	g.nextWarning = now + warningInterval
	return true
}

// Forget undoes Admit. A loop calls it for the connections that it has adopted.
func (g *Group) Forget(address netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns--
	g.byAddress[address]--
	if g.byAddress[address] == 0 {
		delete(g.byAddress, address)
	}
}

// Conns returns the number of connections, including those that are admitted and not yet adopted.
func (g *Group) Conns() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.conns
}

// Usage is what a group holds, and what it has turned away since its start.
type Usage struct {
	UnsentBytes, UnfinishedBytes int64
	// Refused counts connections past MaxConns or MaxConnsPerAddress.
	Refused int64
}

// Usage returns the present figures.
func (g *Group) Usage() Usage {
	return Usage{UnsentBytes: g.unsent.Load(), UnfinishedBytes: g.unfinished.Load(), Refused: g.refused.Load()}
}
