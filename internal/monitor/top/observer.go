package top

import (
	"context"
	"sync"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
)

// Source is the running server. Once that has closed, its answers are empty.
type Source interface {
	Status() figures.Status
	Activity() []figures.Activity
	// These go a page at a time, and hold no lock while they call visit.
	EachConnection(visit func(*figures.Connection))
	EachWatch(visit func(figures.SessionPath))
	EachEphemeral(visit func(figures.SessionPath))
	// View returns nil out of service. The caller closes any other.
	View() *tree.View
}

// Observer reports on one server. Any goroutine may call it.
type Observer struct {
	source   Source
	id       int64
	holdings census[holdings]
	subtrees census[[]Subtree]
}

// NewObserver returns the Observer of the server with that id.
func NewObserver(source Source, id int64) *Observer {
	o := &Observer{source: source, id: id}
	o.holdings.rest, o.holdings.count = time.Second, func() *holdings { return countHoldings(source) }
	o.subtrees.rest, o.subtrees.count = 10*time.Second, func() *[]Subtree {
		view := source.View()
		if view == nil {
			return nil
		}
		defer view.Close()
		status := source.Status()
		return new(largestSubtrees(view, Subtree{Znodes: status.Nodes, Bytes: status.DataBytes}))
	}
	return o
}

// Report waits at most a second for the counts that take long. Until they are done, it has the last ones, if any.
func (o *Observer) Report(ctx context.Context, withSubtrees bool) *Report {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r := new(Report)
	o.holdings.begin()
	if withSubtrees {
		o.subtrees.begin()
		if subtrees := o.subtrees.await(ctx); subtrees != nil {
			r.Subtrees = *subtrees
		}
	}
	held := o.holdings.await(ctx)
	if held == nil {
		held = new(holdings)
	}

	activities, status := o.source.Activity(), o.source.Status()
	hits := hitsOf(activities)
	self := Member{ID: o.id, Role: string(status.Mode), Connections: status.Connections, Load: held.total}
	for _, h := range hits {
		self.add(h.Load)
	}
	r.Members = []Member{self}
	r.Sessions = clientRows(hits, func(h *hit) []string { return []string{h.session} }, held.sessions)
	r.Addresses = clientRows(hits, func(h *hit) []string { return []string{h.address} }, held.addresses)
	r.Identities = clientRows(hits, func(h *hit) []string { return h.identities }, held.identities)
	r.Paths, r.Slowest = pathRows(hits, held.paths), slowRows(activities, o.id, time.Now())
	for i := range r.Sessions {
		if r.Sessions[i].Address != "" {
			r.Sessions[i].Server = o.id
		}
	}
	return r
}

// census is a count that goes through all of something. However often it is asked for, it runs at most a fortieth of the time.
type census[T any] struct {
	count func() *T
	// rest is the least time between two counts.
	rest time.Duration

	mu     sync.Mutex
	result *T
	// done is closed when the latest count has ended. The next may begin from due on.
	done      chan struct{}
	isRunning bool
	due       time.Time
}

func (c *census[T]) begin() {
	const restPerWork, longestRest, keptFor = 40, 10 * time.Minute, time.Minute
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isRunning || time.Now().Before(c.due) {
		return
	}
	done := make(chan struct{})
	c.done, c.isRunning = done, true
	go func() {
		defer close(done)
		began := time.Now()
		result := c.count()
		rest := min(max(c.rest, restPerWork*time.Since(began)), longestRest)
		if result == nil {
			rest = 0
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.result, c.isRunning, c.due = result, false, time.Now().Add(rest)
		time.AfterFunc(rest+keptFor, func() { c.forget(done) })
	}()
}

// forget drops a result that nobody has asked to renew, which frees its memory and keeps it from being shown as new.
func (c *census[T]) forget(of chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done == of {
		c.result = nil
	}
}

// await follows begin.
func (c *census[T]) await(ctx context.Context) *T {
	c.mu.Lock()
	done := c.done
	c.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.result
}
