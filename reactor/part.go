package reactor

import "time"

// partingTime is how long a peer has, after its last bytes were sent, to read them and hang up.
const partingTime = 500 * time.Millisecond

// parting is how far a connection has come in Part.
type parting uint8

const (
	notParting parting = iota
	sendingLast
	awaitingHangUp
)

// Part is Finish for a peer that may still be sending. Closing a socket with unread input resets it, which can destroy
// replies that the peer has not read. So Part ends only the output, and discards input until the peer hangs up.
func (c *Conn) Part(reason error) {
	if c.state == open {
		c.parting = sendingLast
		c.Finish(reason)
	}
}

func (c *Conn) endOutput() {
	if c.tls != nil {
		c.sayGoodbye()
	}
	c.socket.CloseWrite()
	c.parting = awaitingHangUp
	c.loop.deadlines.set(c, c.loop.group.Now()+partingTime, c.reason)
	c.loop.settleLater(c)
}
