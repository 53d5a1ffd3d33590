package sim

import (
	"fmt"
	"time"

	"rookery/jute"
)

// habits are what sets one client apart.
type habits struct {
	timeout time.Duration
	// It sends up to burst requests at once, up to pause apart.
	pause time.Duration
	burst int
	// writes is the share of its requests that change something.
	writes         float64
	allowsReadOnly bool
	// reusesXids gives the first requests on each connection the xids that got no reply on the one before.
	reusesXids bool
	// isOperator makes it log in as the super user.
	isOperator bool
}

const longestTimeout = 12 * tick

func randomHabits(w *world) habits {
	return habits{
		timeout:        oneOf(w.dice, 5*tick, 8*tick, longestTimeout),
		pause:          oneOf[time.Duration](w.dice, 1, 1, 3) * tick / 2,
		burst:          oneOf(w.dice, 1, 2, 4, 8, 24),
		writes:         oneOf(w.dice, 0, 0.2, 0.5, 0.5, 0.9),
		reusesXids:     w.chance(0.4),
		allowsReadOnly: w.scenario.readOnly && w.chance(0.7),
	}
}

// The clients share a few paths, so that they get in each other's way.
var (
	parentPaths = []string{"/a", "/a", "/b", "/a/x", containerPath}
	sharedPaths = []string{"/a", "/a", "/b", "/b", "/a/x", "/a/y", "/a/x/z", "/b/x", containerPath, containerPath + "/x"}
)

const (
	containerPath = "/c"
	// mostUnanswered keeps a client whose server is stuck from piling up requests.
	mostUnanswered = 48
	rushInterval   = tick * 3 / 4
)

func (c *client) onUrge() {
	w := c.world
	if w.phase != storm {
		return
	}
	// A request takes so much less time than a pause that clients would seldom meet, so most of them wait for the same instants.
	next := w.now + w.upTo(c.habits.pause)
	if w.chance(0.8) {
		next = next.Truncate(rushInterval) + rushInterval + w.spread(4*time.Millisecond, 3)
	}
	w.set(&c.urge, next)
	c.sendSome(1 + w.IntN(c.habits.burst))
}

func (c *client) sendSome(count int) {
	for range count {
		if c.isServed() && c.connection.unanswered() < mostUnanswered {
			c.send(c.randomOperation())
		}
	}
}

func (c *client) randomOperation() operation {
	switch w := c.world; {
	case !w.chance(c.habits.writes):
		return c.randomRead()
	case w.chance(0.2):
		return operation{kind: jute.OpSync, path: "/"}
	case w.chance(0.15):
		multi := operation{kind: jute.OpMulti}
		for range 1 + w.IntN(3) {
			entry := c.randomWrite()
			if entry.kind == jute.OpCreateContainer || w.chance(0.15) {
				entry = operation{kind: jute.OpCheck, path: entry.path, version: c.versions[entry.path]}
			}
			entry.data = entry.data[:min(len(entry.data), 100)]
			multi.entries = append(multi.entries, entry)
		}
		return multi
	}
	return c.randomWrite()
}

func (c *client) randomRead() operation {
	w := c.world
	o := operation{path: oneOf(w.dice, sharedPaths...), kind: byWeight(w.dice, []weighted[jute.Op]{
		{12, jute.OpGetData}, {8, jute.OpExists}, {4, jute.OpGetChildren}, {4, jute.OpGetChildren2},
		{2, jute.OpAddWatch}, {2, jute.OpRemoveWatches}, {1, jute.OpMultiRead}, {1, jute.OpGetEphemerals}, {1, jute.OpGetAllChildrenNumber},
	})}
	switch o.kind {
	case jute.OpGetData, jute.OpExists, jute.OpGetChildren, jute.OpGetChildren2:
		o.watch = w.chance(0.6)
	case jute.OpAddWatch:
		o.recursive = w.chance(0.5)
		if !w.scenario.persistentWatches {
			o.kind, o.watch = jute.OpExists, true
		}
	case jute.OpMultiRead:
		o.entries = []operation{{kind: jute.OpGetData, path: o.path}, {kind: jute.OpGetChildren, path: oneOf(w.dice, parentPaths...)}}
	case jute.OpGetEphemerals:
		o.path = "/"
	}
	return o
}

func (c *client) randomWrite() operation {
	w := c.world
	o := operation{path: oneOf(w.dice, sharedPaths...), version: jute.AnyVersion, kind: byWeight(w.dice, []weighted[jute.Op]{
		{8, jute.OpSetData}, {4, jute.OpCreate}, {4, jute.OpCreate2}, {3, jute.OpDelete},
	})}
	if w.chance(0.3) {
		o.version = c.versions[o.path]
	}
	switch {
	case o.kind == jute.OpDelete && len(c.created) > 0 && w.chance(0.6):
		o.path, o.version, c.created = c.created[0], jute.AnyVersion, c.created[1:]
	case o.kind == jute.OpDelete:
	case o.kind == jute.OpSetData:
		o.data = c.uniqueValue(c.randomSize())
	case o.path == containerPath:
		o.kind, o.mode, o.data = jute.OpCreateContainer, jute.Container, c.uniqueValue(0)
	case w.chance(0.25):
		o.path, o.data = oneOf(w.dice, parentPaths...)+"/s-", c.uniqueValue(0)
		o.mode = oneOf(w.dice, jute.PersistentSequential, jute.EphemeralSequential, jute.EphemeralSequential)
	default:
		o.data = c.uniqueValue(c.randomSize())
		if len(o.path) > len("/a") && w.chance(0.4) {
			o.mode = jute.Ephemeral
		}
	}
	return o
}

func (c *client) randomSize() int {
	if w := c.world; w.chance(0.25) || w.scenario.diskCapacity != unlimited {
		return w.IntN(w.scenario.largestValue)
	}
	return 0
}

// uniqueValue is at least size bytes long. No part of it is like the same part of another.
func (c *client) uniqueValue(size int) []byte {
	c.world.values++
	value := fmt.Appendf(make([]byte, 0, 2*size+16), "%s-%d.", c.name, c.world.values)
	for len(value) < size {
		value = append(value, value[:min(len(value), size-len(value))]...)
	}
	return value
}

func (c *client) smallWrite(path string) operation {
	return operation{kind: jute.OpSetData, path: path, version: jute.AnyVersion, data: c.uniqueValue(0)}
}
