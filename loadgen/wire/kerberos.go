package wire

import (
	"context"
	"errors"
	"fmt"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// handshakeWithKerberos is handshake and then a Kerberos login. All the sessions of a run share one ticket for each server.
func (c *Conn) handshakeWithKerberos(ctx context.Context, d *Dialer) error {
	login, err := clientproto.BeginKerberos(ctx, d.Kerberos, d.Servers[c.Server], c.RemoteAddr())
	if errors.Is(err, clientproto.ErrNoTicket) {
		return fmt.Errorf("%w: %w", ErrAuthFailed, err)
	} else if err != nil {
		return err
	}
	if err := c.handshake(d); err != nil {
		return err
	}
	err = login.Finish(c.askSASL)
	if errors.Is(err, clientproto.ErrUnproved) {
		return fmt.Errorf("%w: %w", ErrAuthFailed, err)
	}
	return err
}

func (c *Conn) askSASL(token []byte) ([]byte, error) {
	const xid = 1 // Nothing else is in flight.
	body := jute.AppendBuffer(nil, token)
	if _, err := c.Write(append(clientproto.AppendRequestHead(nil, xid, jute.OpSASL, len(body)), body...)); err != nil {
		return nil, err
	}
	header, reply, err := clientproto.ReadReply(c, clientproto.MaxHandshakeReply)
	switch {
	case err != nil:
		return nil, err
	case header.Code != jute.OK:
		return nil, fmt.Errorf("%w: the server refused the Kerberos ticket with %v; its log says why", ErrAuthFailed, header.Code)
	}
	return reply.Buffer(), nil
}
