//go:build linux

package main

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"time"

	"rookery/internal/fifo"
)

// share is one generator's part of a run.
type share struct {
	Number, Sessions int
	// Servers are addresses, or with InMemory the paths of links.
	Servers  []string
	InMemory bool
	// Homes are the servers over which the sessions are spread at first.
	Homes   []int
	Timeout time.Duration
	// Opening bounds the sessions that are being opened at once. Resuming does the same for resumes, unless it is zero.
	Opening, Resuming int
}

// order is what the coordinator asks of a generator. The answer to each is a tally.
type order string

const (
	report   order = "report"
	open     order = "open"
	breakAll order = "break"
	// abandonHalf has every second session ping once more, and then hang up for good.
	abandonHalf order = "abandon"
)

// tally is the state of some sessions.
type tally struct {
	// ReadyOn counts by server the sessions that are connected, and have their ephemeral and their watch.
	ReadyOn []int
	// Notified have had the event of the change, and Current have then read the new value.
	Notified, Current int
	// Disconnects counts the connections that were lost by a session that was ready.
	Disconnects, Abandoned int
	// SlowestPing is of those answered since the last tally.
	SlowestPing time.Duration
	Failure     string
}

// transport carries a crowd's connections. Only wait calls the crowd back.
type transport interface {
	dial(slot int32, server int) (isUnderWay bool)
	send(slot int32, b []byte)
	// hangUp does nothing if the slot has no connection.
	hangUp(slot int32)
	// wait reports what has arrived, and returns within about a tick.
	wait()
}

// tick is the generator's time.
type tick int32

const tickLength = 10 * time.Millisecond

func ticks(d time.Duration) tick { return tick(d / tickLength) }

// crowd is the sessions of one generator. One goroutine runs them all.
type crowd struct {
	share
	transport transport
	sessions  []session
	tally     tally

	began time.Time
	// The alarms have rung through the tick rung.
	now, rung tick
	// alarms lists for each tick the slots that may be due then. It goes round in more than the longest timeout.
	alarms [1 << 13][]int32
	// started sessions have been let go, and joined have been ready once.
	isOpening       bool
	started, joined int
	// dialing counts the handshakes under way, and redials wait for that to fall.
	dialing    int
	redials    fifo.Queue[int32]
	redialedAt tick
	// unfinished has the start of a reply, for the rare slot that has one.
	unfinished map[int32][]byte
	scratch    []byte
}

// generate is a generator's process. It ends with its input.
func generate(in io.Reader, out io.Writer) (err error) {
	c := &crowd{began: time.Now().Add(-tickLength), unfinished: map[int32][]byte{}}
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	if err := decoder.Decode(&c.share); err != nil {
		return err
	}
	c.sessions, c.tally.ReadyOn = make([]session, c.Sessions), make([]int, len(c.Servers))
	if c.InMemory {
		c.transport = newMemoryTransport(c)
	} else {
		c.transport, err = newSocketTransport(c)
	}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for next := report; decoder.Decode(&next) == nil; {
			orders <- next
		}
	}()
	for err == nil {
		c.transport.wait()
		c.readClock()
		c.ringAlarms()
		if c.rung == c.now { // Otherwise pings are overdue.
			c.startSome()
			c.redialSome()
		}
		select {
		case next, isOpen := <-orders:
			if !isOpen {
				return nil
			}
			c.obey(next)
			err = encoder.Encode(c.tally)
			c.tally.SlowestPing = 0
		default:
		}
	}
	return err
}

func (c *crowd) readClock() { c.now = ticks(time.Since(c.began)) }

func (c *crowd) fail(err error) {
	if err != nil && c.tally.Failure == "" {
		c.tally.Failure = err.Error()
	}
}

func (c *crowd) obey(o order) {
	switch o {
	case open:
		c.isOpening = true
	case breakAll:
		for slot := range int32(c.Sessions) {
			c.disconnect(slot)
		}
	case abandonHalf:
		for slot := int32(1); int(slot) < c.Sessions; slot += 2 {
			c.sessions[slot].isLeaving = true
			c.ping(slot)
		}
	}
}

func (c *crowd) startSome() {
	for ; c.isOpening && c.started < min(c.Sessions, c.joined+c.Opening); c.started++ {
		c.sessions[c.started].server = uint8(c.Homes[c.started%len(c.Homes)])
		c.dial(int32(c.started))
	}
}

// redialSome takes a twentieth of Resuming in a tick at most, or dials that are refused at once would take all the cores.
func (c *crowd) redialSome() {
	if c.redialedAt == c.now {
		return
	}
	c.redialedAt = c.now
	for range min(c.redials.Len(), c.Resuming-c.dialing, c.Resuming/20+1) {
		c.dial(c.redials.Pop())
	}
}

func (c *crowd) setAlarm(slot int32, after tick) {
	due := c.now + max(after, 1)
	c.sessions[slot].due = due
	list := &c.alarms[int(due)%len(c.alarms)]
	*list = append(*list, slot)
}

// ringAlarms takes a second's worth at most, so that a generator that is behind still reads its replies.
func (c *crowd) ringAlarms() {
	for end := min(c.now, c.rung+ticks(time.Second)); c.rung < end; {
		c.rung++
		list := &c.alarms[int(c.rung)%len(c.alarms)]
		slots := *list
		*list = nil
		for _, slot := range slots {
			if c.sessions[slot].due == c.rung {
				c.wake(slot)
			}
		}
	}
}

// upTo returns a random time.
func upTo(d time.Duration) tick { return rand.N(ticks(d)) }
