package frontend

import (
	"iter"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/watch"
)

// pageSize is how many connections or watches a frontend goes through in one Step.
const pageSize = 512

// The reasons why a connection is not being read, as indexes of Page.Pauses.
const (
	byOwnRequests = iota
	byServerLoad
	byElection
	byUnreadOutput
	byUnfinishedInput
	byRateLimit
	notPaused
)

// NoPauses returns the counts that a message.CountPauses starts from.
func NoPauses() []figures.Count {
	return []figures.Count{
		byOwnRequests: {Label: "own_requests"}, byServerLoad: {Label: "server_load"}, byElection: {Label: "election"},
		byUnreadOutput: {Label: "unread_output"}, byUnfinishedInput: {Label: "unfinished_input"}, byRateLimit: {Label: "rate_limit"},
	}
}

// fillPage may leave out a connection or a watch that comes or goes while the listing is under way.
func (f *Frontend) fillPage(page *message.Page) {
	page.Connections, page.Watches = page.Connections[:0], page.Watches[:0]
	if page.Of == message.ListWatches || page.Of == message.ListAllWatches {
		f.fillWatches(page)
		return
	}
	if page.Of == message.CountPauses {
		f.countPauses(page.Pauses)
		page.Finished = true
		return
	}
	end := min(page.NextSlot+pageSize, len(f.slots))
	for _, c := range f.slots[page.NextSlot:end] {
		switch {
		case c == nil || !c.socket.IsOpen():
		case page.Of == message.ListConnections:
			page.Connections = append(page.Connections, c.describe())
		case page.Of == message.ResetConnectionCounts:
			c.counts = connectionCounts{established: c.counts.established}
		}
	}
	page.NextSlot, page.Finished = end, end == len(f.slots)
}

// fillWatches leaves out the watches that only children fire, as Java does, unless all are asked for.
func (f *Frontend) fillWatches(page *message.Page) {
	if f.listings == nil {
		f.listings = map[*message.Page]func() (watch.Entry[*connection], bool){}
	}
	next := f.listings[page]
	if next == nil {
		next, _ = iter.Pull(f.watches.All()) // It is run to its end, so it needs no stop.
		f.listings[page] = next
	}
	for range pageSize {
		w, ok := next()
		if !ok {
			page.Finished = true
			delete(f.listings, page)
			return
		}
		if w.Kind != watch.Child || page.Of == message.ListAllWatches {
			page.Watches = append(page.Watches, figures.SessionPath{Session: w.Owner.Session, Path: w.Path})
		}
	}
}

// countPauses is part of every scrape, so it takes no time for a connection that is being read.
func (f *Frontend) countPauses(counts []figures.Count) {
	for reason := notWaiting + 1; reason < waits; reason++ {
		counts[reason.pause()].Value += f.waiting[reason]
	}
	for receiver := range f.loop.Stalled() {
		if c := receiver.(*connection); c.wait == notWaiting && c.socket.IsOpen() && c.pause() != notPaused {
			counts[c.pause()].Value++
		}
	}
}

func (w wait) pause() int {
	switch w {
	case forTurn:
		return byRateLimit
	case forCredit, forRoom, forOthers, forWindow, forAdmission:
		return byServerLoad
	case forService, forLease:
		return byElection
	}
	return byOwnRequests
}

func (c *connection) pause() int {
	switch {
	case c.wait != notWaiting:
		return c.wait.pause()
	case c.socket.IsPaused():
		return byUnfinishedInput
	case c.socket.Room() <= 0:
		return byUnreadOutput
	}
	return notPaused
}

func (c *connection) describe() figures.Connection {
	own, start := &c.counts, c.f.options.ClockStart
	millis := func(n uint16) time.Duration { return time.Duration(n) * time.Millisecond }
	return figures.Connection{
		Remote: c.socket.RemoteAddr(), Secure: c.socket.IsSecure(), Paused: c.pause() != notPaused, Outstanding: c.inFlight.Items,
		Session: c.Session, TimeoutMillis: c.TimeoutMillis, Who: c.who, Received: own.received, Sent: own.sent,
		Established: start.Add(own.established), LastResponse: start.Add(max(own.lastResponse, own.established)),
		LastOp: jute.Op(own.lastOp), LastXid: own.lastXid, LastZxid: own.lastZxid,
		Last: millis(own.lastMillis), Fastest: millis(own.leastMillis), Slowest: millis(own.mostMillis),
		Mean: time.Duration(own.totalMicros/max(own.answered, 1)) * time.Microsecond,
	}
}
