package reactor

// Handler is the protocol's side of one loop.
type Handler interface {
	// Open is told of a new connection and returns the receiver of its input.
	Open(*Conn) Receiver
	// Woken runs after one or more calls of Loop.Wake.
	Woken()
}

// Receiver is the protocol's side of one connection.
type Receiver interface {
	// Input borrows everything received and not yet consumed, and returns how much
	// it consumed. The rest is offered again when more arrives, after Resume, or,
	// if the connection had no Room, when it has. The receiver bounds what it leaves
	// as an unfinished message.
	Input(received []byte) (consumed int)
	// InputDone follows each Input, even one that closed the connection. The loop has read
	// the clock again, so Loop.Now shows how long Input took, and has not yet sent what Input queued.
	InputDone()
	// InputWaits is told of input that has arrived while the connection is held or has no Room.
	InputWaits()
	// Closed is called once, last, and never from inside another call.
	Closed(reason error)
}
