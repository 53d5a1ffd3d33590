package reactor

// input is what a connection has received and its receiver has not consumed.
type input struct {
	unconsumed *inputBuffer // Nil when there is none.
	inputDue   bool         // unconsumed may hold whole messages.
	// inPausedQueue outlasts paused, until the loop next serves that queue.
	paused, inPausedQueue, admitted bool
}

// Hold stops calls of Input until Resume.
func (c *Conn) Hold() { c.held = true }

// Resume ends a Hold. Input is called in a later turn.
func (c *Conn) Resume() {
	c.held = false
	c.review()
}

// OfferNow calls Input at once if a later turn would. It is for Woken, and must not be called from a Receiver.
func (c *Conn) OfferNow() {
	if c.inputDue && !c.stalled() {
		c.offer(nil)
		c.endTurn()
		c.review()
	}
}

// offer gives the receiver the unconsumed input and fresh. Usually nothing is
// unconsumed, and it reads straight from the loop's buffer.
func (c *Conn) offer(fresh []byte) {
	charged, all := c.inputCharge(), fresh
	if c.unconsumed != nil {
		c.unconsumed = c.unconsumed.extend(fresh)
		all = c.unconsumed.bytes
	}
	consumed, stalled := c.callReceiver(all)
	rest := all[consumed:]
	c.inputDue = len(rest) > 0 && stalled
	if c.unconsumed == nil && len(rest) == 0 {
		return
	}
	if c.unconsumed == nil || consumed > 0 {
		c.unconsumed = c.unconsumed.replace(rest)
	}
	c.loop.group.unfinished.Add(c.inputCharge() - charged)
	if consumed > 0 {
		c.endAdmission()
	}
	c.pauseIfLarge()
	c.loop.servePaused()
}

// callReceiver also reports whether the receiver may have stopped for another reason than an unfinished message.
func (c *Conn) callReceiver(received []byte) (consumed int, stalled bool) {
	l := c.loop
	l.measureRoom()
	l.readClock()
	if c.stalled() {
		c.receiver.InputWaits()
		return 0, true
	}
	consumed = c.receiver.Input(received)
	stalled = c.stalled() // InputDone may end a hold that Input began.
	l.readClock()
	c.receiver.InputDone()
	return consumed, stalled || c.stalled()
}

// inputCharge is what the connection counts for against MaxUnfinishedInAll.
func (c *Conn) inputCharge() int64 { return int64(inputBufferSize(c.unconsumed.length())) }

func (c *Conn) dropInput() {
	c.loop.group.unfinished.Add(-c.inputCharge())
	c.unconsumed = c.unconsumed.replace(nil)
	c.paused = false
	c.endAdmission()
	c.loop.servePaused()
}
