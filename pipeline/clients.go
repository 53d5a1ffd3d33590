package pipeline

import (
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
)

// pollInterval is how often Retire looks at the connections that are left.
const pollInterval = 2 * time.Millisecond

// Drain makes the server fail its readiness check, turn away every handshake, and close perSecond connections, each once
// its requests are answered. It does not wait.
func (p *Pipeline) Drain(perSecond int) { p.tellDrain(message.Drain{PerSecond: perSecond}) }

// Retire is Drain for a server that is about to stop, and returns when that is done or limit has passed. A leader first calls
// stepDown, which reports whether it has handed over. DrainWrites should follow, for a leader that could not.
func (p *Pipeline) Retire(perSecond int, limit time.Duration, stepDown func() bool) {
	clock := p.options.Scheduler
	end, timer := clock.Now()+limit, clock.NewSignal()
	await := func(until scheduler.Instant, done func() bool) {
		for !done() && clock.Now() < until && p.state.Err() == nil {
			timer.Wait(clock.Now() + pollInterval)
		}
	}
	handOver := func() {
		if led := p.state.Service.Load(); led != nil && led.Mode == figures.Leader && stepDown() {
			// The successor may need this server for its first quorum.
			await(clock.Now()+min(limit/4, time.Second), func() bool {
				service := p.state.Service.Load()
				return service != nil && service != led
			})
		}
	}
	handOver()
	// The last quarter is for the replies to the last connections. A standalone server's clients have nowhere to go meanwhile.
	within := max(end-clock.Now()-limit/4, time.Nanosecond)
	if p.replica == nil {
		within = time.Nanosecond
	}
	p.tellDrain(message.Drain{PerSecond: perSecond, Within: within})
	await(end, func() bool { return p.IsDraining() && p.ConnectedSessions() == 0 })
	handOver() // It may have been elected meanwhile.
}

// Undrain ends a drain or a rebalance.
func (p *Pipeline) Undrain() { p.tellDrain(message.Undrain{}) }

// IsDraining reports whether a Drain is in force.
func (p *Pipeline) IsDraining() bool { return p.state.IsDraining() }

// ConnectedSessions counts the sessions that have a connection here, or a request in flight.
func (p *Pipeline) ConnectedSessions() int { return p.state.Connections.Len() }

func (r *replica) IsDraining() bool { return r.p.IsDraining() }

func (r *replica) Rebalance(order replication.Rebalance) {
	r.p.tellDrain(message.Rebalance{Rebalance: order})
}

func (r *replica) Load() replication.Load {
	if !r.p.Ready() {
		return replication.Load{}
	}
	connections := int32(r.p.ConnectedSessions())
	hasLightWrites := r.p.options.Scheduler.Now() < scheduler.Instant(r.p.state.LightWritesUntil.Load())
	return replication.Load{Members: 1, Connections: connections, Most: connections, LightWrites: hasLightWrites}
}

func (r *replica) ShareWrites(needed bool) { r.p.state.LightWritesElsewhere.Store(needed) }

// AnswerUntil reads the clock after it has moved the limit. A frontend that saw the old limit passed has read it earlier still.
func (r *replica) AnswerUntil(end scheduler.Instant) {
	old := scheduler.Instant(r.p.state.LeaseEnd.Swap(int64(end)))
	if now := r.p.options.Scheduler.Now(); old <= now && now < end {
		r.p.tellFrontends(message.LeaseRenewed{})
	}
}
