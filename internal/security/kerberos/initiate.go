package kerberos

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Client logs a principal in to services of its realm. It is safe for concurrent use.
type Client struct {
	principal *Principal
	config    *config.Config
	// tickets maps a service to its *grant, so that an election can do without
	// the KDC. It has an entry for each server that has been dialled.
	tickets sync.Map
	// asking is held while talking to the KDC, since the library shuffles the list of KDCs in config.
	asking sync.Mutex
}

type grant struct {
	ticket messages.Ticket
	key    types.EncryptionKey
	ends   time.Time
	// unanswered counts its uses since a server last proved that it can read it.
	unanswered atomic.Int32
}

// maxUnanswered uses of a ticket suggest that the service has a new key.
const maxUnanswered = 8

// canonicalizeLine has a value on Red Hat systems that the library refuses. It changes nothing here.
var canonicalizeLine = regexp.MustCompile(`(?m)^\s*dns_canonicalize_hostname\s*=.*$`)

// NewClient checks that p's krb5.conf leads to a KDC. It does not talk to it.
func (p *Principal) NewClient() (*Client, error) {
	parsed, err := config.NewFromString(canonicalizeLine.ReplaceAllString(string(p.config), ""))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("krb5.conf: %w", err)
	}
	parsed.LibDefaults.NoAddresses = true
	if !parsed.LibDefaults.DNSLookupKDC {
		if _, _, err := parsed.GetKDCs(p.realm, true); err != nil {
			return nil, fmt.Errorf("krb5.conf: %w", err)
		}
	}
	return &Client{principal: p, config: parsed}, nil
}

func (c *Client) grantFor(service string) (*grant, error) {
	found, _ := c.tickets.Load(service)
	kept, ok := found.(*grant)
	usable := ok && time.Now().Before(kept.ends)
	if usable && kept.unanswered.Add(1)%maxUnanswered != 0 {
		return kept, nil
	}
	granted, err := c.ask(service)
	switch {
	case err == nil:
		c.tickets.Store(service, granted)
	case usable:
		return kept, nil
	}
	return granted, err
}

func (c *Client) ask(service string) (granted *grant, err error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	// The library panics on a reply whose encrypted part is too short, and gives no chance to check it first.
	defer func() {
		if recover() != nil {
			err = errors.New("the KDC's reply is damaged")
		}
	}()
	p := c.principal
	keys, readErr := p.currentKeys()
	login, err := c.logIn(keys)
	if err != nil {
		return nil, errors.Join(err, readErr)
	}
	kdc := c.newSession(keys)
	defer kdc.Destroy()
	name := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, service)
	_, reply, err := kdc.TGSREQGenerateAndExchange(name, p.realm, login.Ticket, login.DecryptedEncPart.Key, false)
	if err != nil {
		return nil, err
	}
	return &grant{ticket: reply.Ticket, key: reply.DecryptedEncPart.Key, ends: reply.DecryptedEncPart.EndTime}, nil
}

func (c *Client) newSession(keys *keytab.Keytab) *client.Client {
	p := c.principal
	return client.NewWithKeytab(p.name.PrincipalNameString(), p.realm, keys, c.config, client.DisablePAFXFAST(true))
}

// missingVersion finds, in the text of an error, the version number that the KDC has for a key.
// The library reports it in no other way.
var missingVersion = regexp.MustCompile(`matching key not found in keytab.* kvno: ([1-9]\d*) `)

// logIn takes the steps of the library's own login, without its renewing goroutine.
func (c *Client) logIn(keys *keytab.Keytab) (messages.ASRep, error) {
	p := c.principal
	request, err := messages.NewASReqForTGT(p.realm, c.config, p.name)
	if err != nil {
		return messages.ASRep{}, err
	}
	request.ReqBody.EType = heldFirst(keys, request.ReqBody.EType)
	reply, err := c.newSession(keys).ASExchange(p.realm, request, 0)
	if match := missingVersion.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		version, _ := strconv.ParseUint(match[1], 10, 32) // If the number is too large, the second attempt fails like the first.
		return c.newSession(renumbered(keys, uint32(version))).ASExchange(p.realm, request, 0)
	}
	return reply, err
}

// Initiator is the client's side of one login.
type Initiator struct {
	exchange
	client  *Client
	service string
	grant   *grant
	sent    types.Authenticator
	wrapper wrapper
}

// Initiate starts a login to service, given as NAME/HOST. The first Step takes no
// token, and may wait for the KDC.
func (c *Client) Initiate(service string) *Initiator {
	i := &Initiator{client: c, service: service}
	i.next = i.sendTicket
	return i
}

func (i *Initiator) sendTicket([]byte) (token []byte, err error) {
	p := i.client.principal
	i.grant, err = i.client.grantFor(i.service)
	if err != nil {
		return nil, fmt.Errorf("%q got no ticket for %q: %w", p, i.service, err)
	}
	i.sent, err = types.NewAuthenticator(p.realm, p.name)
	if err != nil {
		return nil, err
	}
	i.sent.Cksum = gssChecksum(gssapi.ContextFlagMutual | gssapi.ContextFlagInteg)
	i.next = i.checkServer
	return requestToken(i.grant, i.sent)
}

func gssChecksum(wanted byte) types.Checksum {
	checksum := make([]byte, checksumBytes)
	checksum[0], checksum[flagsOffset] = bindingsBytes, wanted
	return types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: checksum}
}

func requestToken(granted *grant, authenticator types.Authenticator) ([]byte, error) {
	request, err := messages.NewAPReq(granted.ticket, granted.key, authenticator)
	if err != nil {
		return nil, err
	}
	types.SetFlag(&request.APOptions, flags.APOptionMutualRequired)
	message, err := request.Marshal()
	return contextToken(kindRequest, message), errors.Join(err, checkKeyType(granted.key.KeyType))
}

func (i *Initiator) checkServer(token []byte) ([]byte, error) {
	message, err := contextMessage(kindReply, token)
	if err != nil {
		return nil, err
	}
	var reply messages.APRep
	var proof messages.EncAPRepPart
	errUnproved := fmt.Errorf("the server did not prove that it is %q", i.service)
	if reply.Unmarshal(message) != nil || checkSealed(reply.EncPart) != nil {
		return nil, errUnproved
	}
	plain, err := crypto.DecryptEncPart(reply.EncPart, i.grant.key, keyusage.AP_REP_ENCPART)
	if err != nil || proof.Unmarshal(plain) != nil || proof.CTime.Unix() != i.sent.CTime.Unix() || proof.Cusec != i.sent.Cusec {
		return nil, errUnproved
	}
	i.grant.unanswered.Store(0)
	i.wrapper = wrapper{key: i.grant.key, sequence: uint64(i.sent.SeqNumber)}
	if len(proof.Subkey.KeyValue) > 0 {
		i.wrapper.key, i.wrapper.flags = proof.Subkey, acceptorSubkey
	}
	i.next = i.chooseLayer
	return []byte{}, checkKeyType(i.wrapper.key.KeyType)
}

func (i *Initiator) chooseLayer(token []byte) ([]byte, error) {
	if err := i.wrapper.checkLayer(token); err != nil {
		return nil, err
	}
	return i.wrapper.wrap(noSecurityLayer + i.client.principal.String())
}
