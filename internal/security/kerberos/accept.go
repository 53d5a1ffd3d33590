package kerberos

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
)

// ErrReplay reports a first token that has been seen before.
var ErrReplay = errors.New("the Kerberos authenticator has been used before")

var errOver = errors.New("the exchange is over")

// A step handles one token and sets the step for the next, unless it ends the exchange.
type step func(token []byte) (reply []byte, err error)

type exchange struct{ next step }

// Step answers the other side's next token. Any error ends the exchange.
func (e *exchange) Step(token []byte) (reply []byte, done bool, err error) {
	current := e.next
	if current == nil {
		return nil, false, errOver
	}
	e.next = nil
	reply, err = current(token)
	if err != nil {
		e.next = nil
		return nil, false, err
	}
	return reply, e.next == nil, nil
}

// Acceptor is the server's side of one login. It never talks to the KDC.
type Acceptor struct {
	exchange
	service *Principal
	client  string
	wrapper wrapper
}

// Accept starts a login to p.
func (p *Principal) Accept() *Acceptor {
	a := &Acceptor{service: p}
	a.next = a.acceptTicket
	return a
}

// User is the client's principal. It is proved only once Step is done.
func (a *Acceptor) User() string { return a.client }

func (a *Acceptor) acceptTicket(token []byte) ([]byte, error) {
	request, err := a.service.verify(token)
	if err != nil {
		return nil, err
	}
	ticket, authenticator := request.Ticket.DecryptedEncPart, request.Authenticator
	a.client = ticket.CName.PrincipalNameString() + "@" + ticket.CRealm
	a.wrapper = wrapper{key: ticket.Key, flags: fromAcceptor, sequence: uint64(uint32(authenticator.SeqNumber))}
	if len(authenticator.SubKey.KeyValue) > 0 {
		a.wrapper.key = authenticator.SubKey
	}
	if err := checkKeyType(a.wrapper.key.KeyType); err != nil {
		return nil, err
	}
	// The request's own options are not signed, so the authenticator decides.
	if authenticator.Cksum.Checksum[flagsOffset]&gssapi.ContextFlagMutual == 0 {
		return a.offerLayer(nil)
	}
	// With a fresh key, a recorded login cannot be finished even where the replay cache never saw it.
	a.wrapper.key.KeyValue = make([]byte, len(a.wrapper.key.KeyValue))
	rand.Read(a.wrapper.key.KeyValue)
	a.wrapper.flags, a.wrapper.sequence, a.next = fromAcceptor|acceptorSubkey, 1, a.offerLayer
	sealed, err := seal(messages.EncAPRepPart{
		CTime: authenticator.CTime, Cusec: authenticator.Cusec, Subkey: a.wrapper.key, SequenceNumber: int64(a.wrapper.sequence),
	}, asnAppTag.EncAPRepPart, ticket.Key, keyusage.AP_REP_ENCPART)
	if err != nil {
		return nil, err
	}
	reply, err := asn1.Marshal(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: sealed})
	return contextToken(kindReply, asn1tools.AddASNAppTag(reply, asnAppTag.APREP)), err
}

func (a *Acceptor) offerLayer([]byte) ([]byte, error) {
	a.next = func(token []byte) ([]byte, error) { return nil, a.wrapper.checkLayer(token) }
	return a.wrapper.wrap(noSecurityLayer)
}

// verify returns the request in token, decrypted, if it is good and new.
func (p *Principal) verify(token []byte) (*messages.APReq, error) {
	request, err := p.decrypt(token)
	if err != nil {
		return nil, err
	}
	ticket, authenticator := request.Ticket.DecryptedEncPart, request.Authenticator
	if _, err := request.Ticket.Valid(p.skew); err != nil {
		return nil, fmt.Errorf("the ticket is not valid now; it ends at %s", ticket.EndTime.Format(time.RFC3339))
	}
	switch off := time.Since(authenticator.CTime).Abs(); {
	case !authenticator.CName.Equal(ticket.CName) || authenticator.CRealm != ticket.CRealm:
		return nil, errors.New("the ticket belongs to another principal than the authenticator")
	case slices.ContainsFunc(ticket.CName.NameString, hasSeparator) || hasSeparator(ticket.CRealm):
		return nil, fmt.Errorf("a part of the principal %.200q holds / or @, so it could pass for another", ticket.CName.PrincipalNameString())
	case off > p.skew:
		return nil, fmt.Errorf("the client's clock is off by %v, and the limit is %v", off.Round(time.Second), p.skew)
	case authenticator.Cksum.CksumType != chksumtype.GSSAPI || len(authenticator.Cksum.Checksum) < checksumBytes:
		return nil, errors.New("the authenticator was not made for GSSAPI")
	case !p.replays.add(request.EncryptedAuthenticator.Cipher):
		return nil, ErrReplay
	}
	return request, nil
}

func hasSeparator(part string) bool { return strings.ContainsAny(part, "/@") }

func (p *Principal) decrypt(token []byte) (*messages.APReq, error) {
	message, err := contextMessage(kindRequest, token)
	if err != nil {
		return nil, err
	}
	request := new(messages.APReq)
	if request.Unmarshal(message) != nil {
		return nil, errors.New("the token holds no Kerberos request")
	}
	if err := errors.Join(checkSealed(request.Ticket.EncPart), checkSealed(request.EncryptedAuthenticator)); err != nil {
		return nil, err
	}
	// The name on the outside of a ticket is not signed. Only the key counts.
	named := request.Ticket.SName.PrincipalNameString() + "@" + request.Ticket.Realm
	request.Ticket.SName = p.name
	if err := p.unseal(&request.Ticket); err != nil {
		return nil, fmt.Errorf("%q cannot read a ticket for %.200q: %w", p, named, err)
	}
	sessionKey := request.Ticket.DecryptedEncPart.Key
	if err := checkKeyType(sessionKey.KeyType); err != nil {
		return nil, err
	}
	if request.DecryptAuthenticator(sessionKey) != nil {
		return nil, errors.New("the authenticator was not made with the ticket's key")
	}
	return request, nil
}
