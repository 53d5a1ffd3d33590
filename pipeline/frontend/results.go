package frontend

import (
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// DeliverResults sends the replies and the events that apply has posted. Step does that too.
func (f *Frontend) DeliverResults() {
	if f.own.HasResults() {
		f.deliverResults(f.loop.FlushIfLarge)
	}
}

// deliverResults calls flush wherever the output so far may be sent.
func (f *Frontend) deliverResults(flush func()) {
	f.results = f.own.TakeResults(f.results)
	for _, result := range f.results {
		if f.hold == nil {
			f.deliverResult(result, flush)
		} else {
			f.withhold(result)
		}
		weight := result.Weight()
		result.Release()
		if before := f.own.Undelivered.Add(-weight) + weight; before > int64(f.state.Limits.Undelivered) {
			f.Out.CaughtUp = true
			f.askForStep()
		}
		flush()
	}
	clear(f.results)
}

// deliverResult keeps the order of a Result: an event goes out before any reply that could show its change.
func (f *Frontend) deliverResult(result *message.Result, flush func()) {
	fired, deliveries := 0, result.Deliveries[f.index]
	for i := range deliveries {
		d := &deliveries[i]
		f.fire(result, result.Changes[fired:d.ChangesBefore], flush)
		fired = d.ChangesBefore
		if c := f.find(d.Conn); c != nil {
			c.act(d, result.At(d.Bytes))
		}
		f.account(d)
	}
	f.fire(result, result.Changes[fired:], flush)
}

// fire sends an event to each connection that watches one of the changes and may read its znode.
func (f *Frontend) fire(result *message.Result, changes []message.Change, flush func()) {
	for i := 0; i < len(changes) && f.watches.Len() > 0; i++ {
		change := &changes[i]
		path := result.At(change.Path)
		f.watches.Fire(change.Event, path, func(c *connection) {
			if c.socket.IsOpen() && f.state.Permits(change.ACL, jute.PermRead, c.who) {
				out := request.AppendNotification(c.socket.Buffer(), change.Zxid, change.Event, path)
				c.countSent(1, len(out)-len(c.socket.Buffer()))
				c.socket.Queue(out)
				flush()
			}
		})
	}
}

// account does for a delivery what is needed whether or not its connection is still there.
func (f *Frontend) account(d *message.Delivery) {
	if d.Action == message.SetWatch {
		f.watchMemory.counted++ // Apply has counted it.
	}
	if d.EndsJob {
		f.endJob(f.jobs.Pop())
	}
}

func (c *connection) act(d *message.Delivery, content []byte) {
	switch d.Action {
	case message.SendReplies:
		c.socket.Queue(append(c.socket.Buffer(), content...))
		c.countReplies(d, content)
	case message.SetWatch:
		c.setWatch(content, d.Watch)
	case message.AcceptHandshake:
		c.acceptHandshake()
	case message.RefuseHandshake:
		if c.phase == opening {
			c.refuseHandshake(errSessionEnded)
		} else { // An observer master has refused the upgrade of a local session. Its client expects no connect reply.
			c.socket.Finish(errSessionMoved)
		}
	case message.SessionEnded:
		if c.phase != opening { // A handshake in flight is about to be refused, which tells the client more.
			c.socket.Finish(errSessionEnded)
		}
	case message.SessionMoved:
		c.socket.Finish(errSessionMoved)
	}
}
