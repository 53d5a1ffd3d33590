package client

import (
	"fmt"
	"strconv"
	"sync"

	"rookery/jute"
)

// EventType says what an Event reports.
type EventType int32

// Changes to a znode.
const (
	NodeCreated         = EventType(jute.NodeCreated)
	NodeDeleted         = EventType(jute.NodeDeleted)
	NodeDataChanged     = EventType(jute.NodeDataChanged)
	NodeChildrenChanged = EventType(jute.NodeChildrenChanged)
)

// Changes to the session. Options.Watcher and persistent watchers hear of all
// four. A one-shot watcher that has not fired hears of Expired or Closed.
const (
	Connected EventType = -1 - iota
	Disconnected
	Expired
	Closed
)

var eventNames = map[EventType]string{
	NodeCreated: "NodeCreated", NodeDeleted: "NodeDeleted", NodeDataChanged: "NodeDataChanged", NodeChildrenChanged: "NodeChildrenChanged",
	Connected: "Connected", Disconnected: "Disconnected", Expired: "Expired", Closed: "Closed",
}

// String returns the constant's name.
func (t EventType) String() string {
	if name, ok := eventNames[t]; ok {
		return name
	}
	return "event " + strconv.Itoa(int(t))
}

// Event is a change to a znode or to the session.
type Event struct {
	Type EventType
	// Path is the znode's, and empty for a change to the session.
	Path string
	// Err is the reason for Disconnected, Expired or Closed.
	Err error
}

// Watcher is called with events. While it runs, the Client's other watchers wait.
type Watcher func(Event)

// maxQueuedEvents bounds the events that wait for their watchers; past it the
// Client ends. Pushing back instead would deadlock a watcher that awaits a reply.
const maxQueuedEvents = 1 << 20

type delivery struct {
	event   Event
	watcher Watcher
}

// eventQueue carries events from the connection loop to the delivery loop.
type eventQueue struct {
	wake chan struct{} // Closed after the last event.

	mu      sync.Mutex
	waiting []delivery
}

func (q *eventQueue) push(event Event, watchers []Watcher) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, watcher := range watchers {
		if watcher != nil {
			q.waiting = append(q.waiting, delivery{event, watcher})
		}
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
	if len(q.waiting) > maxQueuedEvents {
		return fmt.Errorf("%w: its watchers fell more than %d events behind", ErrClosed, maxQueuedEvents)
	}
	return nil
}

func (q *eventQueue) finish(last Event, watchers []Watcher) {
	_ = q.push(last, watchers) // The Client has ended already.
	close(q.wake)
}

// deliver is the delivery loop.
func (q *eventQueue) deliver() {
	for range q.wake {
		q.mu.Lock()
		batch := q.waiting
		q.waiting = nil
		q.mu.Unlock()
		for _, d := range batch {
			d.watcher(d.event)
		}
	}
}
