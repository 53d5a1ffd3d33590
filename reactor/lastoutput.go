package reactor

// When very many clients leave together, each is owed a last reply, and a thousand sends would hold up those who
// stay for 10 ms. So a flush sends only Sizes.Releases of them. The rest wait as backlogs, and go a few in each batch.

// mayPostpone reports whether what c has queued is its last output, and nothing is before it.
func (c *Conn) mayPostpone() bool {
	return c.state == finishing && c.parting == notParting && c.backlog == nil && c.tls == nil
}

func (c *Conn) postpone(last []byte) {
	c.postponed = true
	c.loop.postponed.Push(c)
	c.loop.Wake()
	c.keep(last)
}

// sendPostponed sends the last output of at most count connections, oldest first.
func (l *Loop) sendPostponed(count int) {
	for ; count > 0 && !l.postponed.Empty(); count-- {
		c := l.postponed.Pop()
		c.postponed = false
		c.sendBacklog()
	}
	if !l.postponed.Empty() {
		l.Wake()
	}
}

// HasLeavers reports whether connections that are leaving will keep the loop from sleeping after this batch.
func (l *Loop) HasLeavers() bool { return !l.postponed.Empty() || len(l.closing) > 0 }
