package sim

import (
	"slices"
	"time"

	"rookery/jute"
)

// floodLength is in requests, of all the flooders together.
const floodLength = 2000

// floodBesideBystander has some clients flood one server, while another sends it one request at a time.
func (w *world) floodBesideBystander() {
	// A flood is costly to simulate, and tells the most where one connection may take all of the server's credit.
	likelihood, limits := 0.08, &w.scenario.clientLimits
	if limits.MaxRequestsInFlight > limits.MaxRequestsInFlightInAll {
		likelihood = 0.5
	}
	if !w.promisesService() || w.scenario.diskCapacity != unlimited || !w.chance(likelihood) {
		return
	}
	bystander, flooders := w.clients[0], w.clients[1:min(len(w.clients), 3+w.IntN(2))]
	// A server turns away a client that has seen more than it has.
	w.runFor(promptly)
	for _, c := range flooders {
		w.bring(c, bystander.connection.server)
	}
	if w.violation != nil {
		return
	}
	// A large value would make the flood costly to check.
	w.expectReply(bystander.send(bystander.smallWrite("/a")), promptly)
	for _, c := range flooders {
		c.flood(floodLength / len(flooders))
	}

	began, limit := w.now, w.scenario.waitBeside(len(flooders))
	isFlooding := func(c *client) bool { return c.floodLeft > 0 || c.connection.unanswered() > 0 }
	for w.violation == nil && slices.ContainsFunc(flooders, isFlooding) {
		w.expectReply(bystander.send(oneOf(w.dice, operation{kind: jute.OpExists, path: "/b"}, bystander.smallWrite("/b"))), limit)
		w.runFor(w.upTo(20 * time.Millisecond))
		if w.now-began > recoveryLimit {
			w.failf("%w: a flood is never answered: %v", errService, w.describe())
		}
	}
	if w.now-began > 3*limit {
		w.count("bystander served during a long flood")
	}
}

// waitBeside bounds a bystander's wait by the server's limits, and not by the length of the flood.
// It waits for a few reads of each flooder's socket, and behind the requests that they have in flight.
func (s *scenario) waitBeside(flooders int) time.Duration {
	const reads = 4
	wait := promptly + time.Duration(reads*flooders*s.sizes.Read)*costOfReading
	if l := &s.limits; min(l.ApplySteps, l.ApplyBytes, l.BatchBytes, l.BatchJobs) == 1 { // Each request then takes a wake-up of its own.
		each, all := s.clientLimits.MaxRequestsInFlight, s.clientLimits.MaxRequestsInFlightInAll
		wait += time.Duration(min(flooders*each, all+each)) * time.Millisecond
	}
	return wait
}

// bring moves a client to a server. A local session cannot move, so its client needs a second attempt, with a new one.
func (w *world) bring(c *client, to *server) {
	c.leave(false)
	for range 2 {
		if c.connection == nil {
			c.connect(to)
			w.runUntil(promptly, func() bool { return c.isServed() || c.connection == nil })
		}
	}
	if !c.isServed() {
		w.failf("%w: %s cannot move to %v", errService, c.name, to)
	}
}

// flood sends requests as fast as the socket takes them. One that only reads also watches, which races its reads with their events.
func (c *client) flood(requests int) {
	w := c.world
	w.logf("%s floods %v", c.name, c.connection.server)
	c.floodLeft, c.floodWrites = requests, oneOf(w.dice, 0, 0.1, 0.1, 0.5)
	if c.floodWrites == 0 {
		c.send(operation{kind: jute.OpAddWatch, path: "/a"})
	}
	c.wake()
}

// continueFlood keeps the socket full.
func (c *client) continueFlood() {
	for w := c.world; c.floodLeft > 0 && c.isServed() && len(c.connection.unsent) <= w.scenario.clientWindow; c.floodLeft-- {
		if w.chance(c.floodWrites) {
			c.send(operation{kind: jute.OpSetData, path: "/a", version: jute.AnyVersion, data: c.uniqueValue(100)})
		} else {
			c.send(operation{kind: jute.OpGetData, path: "/a"})
		}
	}
}
