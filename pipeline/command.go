package pipeline

import (
	"rookery/pipeline/message"
)

// CommandReply is the way back to the client of a four-letter command. End or Refuse must be called once.
type CommandReply struct {
	p    *Pipeline
	conn *message.Conn
}

// TrySend waits for the connection's frontend, and so needs the reactors running. It
// returns message.ErrNoRoom while the client has not read enough of what it was sent before.
func (r *CommandReply) TrySend(part []byte) error {
	return r.p.await(func(call *message.Call) {
		r.p.tellFrontend(r.conn.Frontend, message.CommandOutput{Conn: r.conn, Part: part, Call: call})
	})
}

// End closes the connection once the reply has been sent.
func (r *CommandReply) End() { r.p.tellFrontend(r.conn.Frontend, message.CommandEnded{Conn: r.conn}) }

// Refuse closes it at once, because too many commands are running.
func (r *CommandReply) Refuse() {
	r.p.tellFrontend(r.conn.Frontend, message.CommandEnded{Conn: r.conn, Refused: true})
}
