//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"rookery/internal/clientproto"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Every session has an ephemeral below membersPath, and watches watchedPath.
const membersPath, watchedPath = "/members", "/config"

// These name a request's kind. Servers only ask that an xid differs from those in flight.
const (
	xidCreate jute.Xid = iota + 1
	xidRead
)

type stage uint8

const (
	disconnected stage = iota
	connecting
	restoring // It has its session, and not yet its ephemeral or its watch.
	ready
	gone
)

// session keeps time as Java's client does. It pings after a third of its timeout, and leaves a server that has been
// silent for two thirds. It then waits up to a second, and gives the next server an equal part of the timeout to answer.
type session struct {
	id       jute.SessionID
	password [16]byte
	lastZxid jute.Zxid
	// pinged is zero unless a ping is unanswered.
	due, heard, pinged tick
	server             uint8
	stage              stage

	hasEphemeral, hasWatch, hasJoined, isCurrent, isLeaving bool
}

func (c *crowd) dial(slot int32) {
	s := &c.sessions[slot]
	s.stage = connecting
	c.dialing++
	c.setAlarm(slot, ticks(c.Timeout/time.Duration(len(c.Servers))))
	if isUnderWay := c.transport.dial(slot, int(s.server)); !isUnderWay {
		c.disconnect(slot)
	}
}

func (c *crowd) connected(slot int32) {
	s := &c.sessions[slot]
	connect := jute.ConnectRequest{LastZxidSeen: s.lastZxid, TimeoutMillis: int32(c.Timeout.Milliseconds()), Session: s.id, Password: s.password[:], HasReadOnly: true}
	frame, start := jute.BeginFrame(c.scratch[:0])
	c.send(slot, jute.EndFrame(connect.Append(frame), start))
}

func (c *crowd) send(slot int32, frames []byte) {
	c.transport.send(slot, frames)
	c.scratch = frames
}

func (c *crowd) hangUp(slot int32, next stage) {
	s := &c.sessions[slot]
	if s.stage == ready {
		c.tally.ReadyOn[s.server]--
	}
	if s.stage == connecting {
		c.dialing--
	}
	c.transport.hangUp(slot)
	delete(c.unfinished, slot)
	s.stage, s.pinged = next, 0
}

func (c *crowd) disconnect(slot int32) {
	s := &c.sessions[slot]
	if s.stage == disconnected {
		return
	}
	if s.stage == ready {
		c.tally.Disconnects++
	}
	c.hangUp(slot, disconnected)
	if others := len(c.Servers) - 1; others > 0 && s.id != 0 { // Each real client has its own order of the servers.
		s.server = uint8((int(s.server) + 1 + rand.N(others)) % len(c.Servers))
	}
	c.setAlarm(slot, upTo(time.Second))
}

func (c *crowd) wake(slot int32) {
	switch s := &c.sessions[slot]; {
	case s.stage == gone:
	case s.stage == disconnected && c.Resuming > 0:
		s.due = 0 // The slot may be listed twice for this tick.
		c.redials.Push(slot)
	case s.stage == disconnected:
		c.dial(slot)
	case s.stage == connecting, s.heard < s.pinged && c.now-s.pinged >= ticks(c.Timeout/3)-c.pingStep():
		c.disconnect(slot)
	default:
		c.ping(slot)
		c.pingAfter(slot, ticks(c.Timeout/3))
	}
}

// pingStep is the time between two bursts of a generator's pings. On real sockets, waking
// a process for every ping would leave the servers and the generators little time for anything else.
func (c *crowd) pingStep() tick {
	if c.InMemory {
		return 1
	}
	return ticks(c.Timeout / 160)
}

func (c *crowd) pingAfter(slot int32, wait tick) { c.setAlarm(slot, wait-(c.now+wait)%c.pingStep()) }

func (c *crowd) ping(slot int32) {
	s := &c.sessions[slot]
	if s.stage != restoring && s.stage != ready {
		return
	}
	if s.pinged == 0 {
		s.pinged = c.now
	}
	c.send(slot, clientproto.AppendPing(c.scratch[:0]))
}

func (c *crowd) received(slot int32, data []byte) {
	if start, isUnfinished := c.unfinished[slot]; isUnfinished {
		data = append(start, data...)
		delete(c.unfinished, slot)
	}
	s := &c.sessions[slot]
	for len(data) > 0 && s.stage != gone {
		frame, rest, err := jute.NextFrame(data, clientproto.MaxHandshakeReply)
		if errors.Is(err, jute.ErrIncomplete) {
			c.unfinished[slot] = slices.Clone(data)
			return
		}
		d := jute.NewDecoder(frame)
		if s.stage == connecting {
			c.takeSession(slot, &d)
		} else {
			c.takeReply(slot, &d)
		}
		if err := errors.Join(err, d.Err()); err != nil {
			c.fail(err)
			return
		}
		data, s.heard = rest, c.now
	}
}

func (c *crowd) takeSession(slot int32, d *jute.Decoder) {
	s := &c.sessions[slot]
	var reply jute.ConnectReply
	reply.Decode(d)
	if reply.TimeoutMillis == 0 {
		c.fail(fmt.Errorf("server %d says that session %v has expired, which last heard from a server %v ago",
			s.server+1, s.id, time.Duration(c.now-s.heard)*tickLength))
		c.hangUp(slot, gone)
		return
	}
	s.id, s.stage = reply.Session, restoring
	c.dialing--
	copy(s.password[:], reply.Password)
	c.pingAfter(slot, upTo(c.Timeout/3)) // So pings come evenly, and in no order that a cache could gain from.

	frames := c.scratch[:0]
	if !s.hasEphemeral {
		create := zktest.Create(fmt.Sprintf("%s/%d-%d", membersPath, c.Number, slot), nil, jute.Ephemeral)
		create.Xid = xidCreate
		frames = create.AppendFrame(frames)
	}
	if s.hasWatch {
		c.send(slot, zktest.SetWatches(s.lastZxid, zktest.Watches{Data: []string{watchedPath}}).AppendFrame(frames))
	} else {
		c.send(slot, readAndWatch.AppendFrame(frames))
	}
}

var readAndWatch = zktest.Request{Op: jute.OpGetData, Xid: xidRead, Body: zktest.GetData(watchedPath, true).Body}

func (c *crowd) takeReply(slot int32, d *jute.Decoder) {
	s := &c.sessions[slot]
	var header jute.ReplyHeader
	header.Decode(d)
	if header.Xid != jute.XidNotification {
		s.lastZxid = max(s.lastZxid, header.Zxid)
	}
	switch {
	case header.Xid == xidCreate && (header.Code == jute.OK || header.Code == jute.NodeExists): // A reply may have been lost.
		s.hasEphemeral = true
	case header.Code != jute.OK:
		c.fail(fmt.Errorf("session %v: %v in the reply with xid %d", s.id, header.Code, header.Xid))
	case header.Xid == jute.XidPing:
		c.takePing(slot)
	case header.Xid == jute.XidNotification && s.hasWatch:
		s.hasWatch = false
		c.tally.Notified++
		c.send(slot, readAndWatch.AppendFrame(c.scratch[:0]))
	case header.Xid == xidRead:
		if isNew := len(d.Buffer()) > 0; isNew && !s.isCurrent {
			s.isCurrent = true
			c.tally.Current++
		}
		s.hasWatch = true
		c.becomeReady(s)
	case header.Xid == jute.XidSetWatches:
		c.becomeReady(s)
	default:
		c.fail(fmt.Errorf("session %v: an unexpected message with xid %d", s.id, header.Xid))
	}
}

func (c *crowd) takePing(slot int32) {
	s := &c.sessions[slot]
	if s.pinged != 0 {
		c.tally.SlowestPing = max(c.tally.SlowestPing, time.Duration(c.now-s.pinged)*tickLength)
		s.pinged = 0
	}
	if s.isLeaving {
		c.tally.Abandoned++
		c.hangUp(slot, gone)
	}
}

func (c *crowd) becomeReady(s *session) {
	if s.stage == restoring {
		s.stage = ready
		c.tally.ReadyOn[s.server]++
	}
	if !s.hasJoined {
		s.hasJoined = true
		c.joined++
	}
}
