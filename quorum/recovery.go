package quorum

import (
	"io"
	"time"

	"rookery/internal/replication"
	"rookery/quorum/zab"
)

// A server with a lower id only asks to be called back, and is called at the address that the membership has for it.
// After a recovery that may be another machine's, so the caller is told of the recovery on its own connection. Java and
// earlier releases hang up without reading it.

// tellOfRecovery writes to a connection that is about to be closed.
func (p *Peer) tellOfRecovery(conn *channel) {
	replica := p.options.Replica
	if notice := replica.Recovery().Encode(); notice != nil && replica.History().Last() > 0 { // As in a vote, an empty member sends none.
		_ = conn.socket.SetWriteDeadline(time.Now().Add(p.options.ConnectTimeout))
		_, _ = conn.out.Write(notice) // A caller that has missed it will call again.
	}
}

// awaitCallBack reads what tellOfRecovery may have written, and then closes the connection.
func (p *Peer) awaitCallBack(conn *channel) {
	defer conn.part(p.ctx, p.options.ConnectTimeout)
	defer conn.closeWith(p.ctx)()
	_ = conn.socket.SetReadDeadline(time.Now().Add(p.options.ConnectTimeout))
	notice := make([]byte, replication.RecoverySize)
	if _, err := io.ReadFull(conn.in, notice); err == nil {
		p.inbox.Push(func(n *zab.Node) { n.HearOfRecovery(replication.ParseRecovery(notice)) })
	}
}
