package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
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

// ErrUnknownService is the KDC's answer for a service that has no principal.
var ErrUnknownService = errors.New("the KDC knows no such service")

// Client logs a principal in to services. It is safe for concurrent use.
type Client struct {
	name  types.PrincipalName
	realm string
	// principal has the keys. If it is nil, the tickets come from cache.
	principal *Principal
	cache     ticketCache
	config    *config.Config
	// tickets maps a service to its *grant, so that an election can do without
	// the KDC. It has an entry for each server that has been dialled.
	tickets sync.Map
	// asking is held while talking to the KDC, since the library shuffles the list of KDCs in config. It guards failures.
	asking sync.Mutex
	// failures holds each service's last, so that many sessions which reconnect at once ask the KDC only once.
	failures map[string]failure
}

type failure struct {
	err error
	at  time.Time
}

// retryInterval is how long a failure to get a ticket stands.
const retryInterval = time.Second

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

// parse checks that c leads to a KDC of realm. It does not talk to it.
func (c Config) parse(realm string) (*config.Config, error) {
	parsed, err := config.NewFromString(canonicalizeLine.ReplaceAllString(string(c), ""))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("krb5.conf: %w", err)
	}
	parsed.LibDefaults.NoAddresses = true
	if !parsed.LibDefaults.DNSLookupKDC {
		if _, _, err := parsed.GetKDCs(realm, true); err != nil {
			return nil, fmt.Errorf("krb5.conf: %w", err)
		}
	}
	return parsed, nil
}

// NewClient checks that p's krb5.conf leads to a KDC. It does not talk to it.
func (p *Principal) NewClient() (*Client, error) {
	parsed, err := p.config.parse(p.realm)
	if err != nil {
		return nil, err
	}
	return &Client{name: p.name, realm: p.realm, principal: p, config: parsed}, nil
}

// NewKeytabClient is Open and NewClient. An empty name means the keytab's only principal.
func NewKeytabClient(name, path string, config Config) (_ *Client, err error) {
	if name == "" {
		name, err = onlyPrincipal(path)
		if err != nil {
			return nil, fmt.Errorf("keytab %q: %w", path, err)
		}
	}
	p, err := Open(name, path, config)
	if err != nil {
		return nil, err
	}
	return p.NewClient()
}

func (c *Client) String() string { return c.name.PrincipalNameString() + "@" + c.realm }

// WithRealm adds to NAME/HOST the realm that krb5.conf gives that host, if any.
func (c *Client) WithRealm(service string) string {
	_, host, _ := strings.Cut(service, "/")
	if realm := c.config.ResolveRealm(host); realm != "" && !strings.Contains(service, "@") {
		return service + "@" + realm
	}
	return service
}

func (c *Client) kept(service string) *grant {
	found, _ := c.tickets.Load(service)
	kept, _ := found.(*grant)
	return kept
}

func (c *Client) grantFor(service string) (*grant, error) {
	kept := c.kept(service)
	usable := kept != nil && time.Now().Before(kept.ends)
	if usable && kept.unanswered.Add(1)%maxUnanswered != 0 {
		return kept, nil
	}
	granted, err := c.replace(service, kept)
	if err != nil && usable {
		return kept, nil
	}
	return granted, err
}

// replace gets a ticket in place of old, unless another login has just tried to.
func (c *Client) replace(service string, old *grant) (*grant, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	if kept := c.kept(service); kept != old {
		return kept, nil
	}
	if last, failed := c.failures[service]; failed && time.Since(last.at) < retryInterval {
		return nil, last.err
	}
	granted, err := c.ask(service)
	if err != nil {
		if c.failures == nil {
			c.failures = map[string]failure{}
		}
		c.failures[service] = failure{err, time.Now()}
		return nil, err
	}
	c.tickets.Store(service, granted)
	return granted, nil
}

func (c *Client) ask(service string) (granted *grant, err error) {
	// The library panics on a reply whose encrypted part is too short, and gives no chance to check it first.
	defer func() {
		if recover() != nil {
			err = errors.New("the KDC's reply is damaged")
		}
	}()
	name, realm, _ := strings.Cut(service, "@")
	realm = cmp.Or(realm, c.realm)
	if c.principal == nil {
		if found, err := c.cached(name + "@" + realm); err == nil {
			return found, nil
		}
	}
	granting, err := c.grantingTicket()
	if err == nil && realm != c.realm {
		granting, err = c.trade(granting, "krbtgt/"+realm, c.realm)
	}
	if err != nil {
		return nil, err
	}
	return c.trade(granting, name, realm)
}

// grantingTicket returns the ticket with which the principal's own realm gives out others.
func (c *Client) grantingTicket() (*grant, error) {
	if c.principal == nil {
		return c.cached("krbtgt/" + c.realm + "@" + c.realm)
	}
	keys, readErr := c.principal.currentKeys()
	login, err := c.logIn(keys)
	if err != nil {
		return nil, errors.Join(err, readErr)
	}
	return &grant{ticket: login.Ticket, key: login.DecryptedEncPart.Key}, nil
}

// trade asks a KDC of realm for a ticket to service.
func (c *Client) trade(granting *grant, service, realm string) (*grant, error) {
	kdc := c.newSession(keytab.New())
	defer kdc.Destroy()
	name := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, service)
	_, reply, err := kdc.TGSREQGenerateAndExchange(name, realm, granting.ticket, granting.key, false)
	switch {
	case err == nil:
		return &grant{ticket: reply.Ticket, key: reply.DecryptedEncPart.Key, ends: reply.DecryptedEncPart.EndTime}, nil
	case strings.Contains(err.Error(), "KDC_ERR_S_PRINCIPAL_UNKNOWN"): // The library keeps only the text of the KDC's error.
		return nil, fmt.Errorf("%w as %q", ErrUnknownService, service+"@"+realm)
	}
	return nil, err
}

func (c *Client) newSession(keys *keytab.Keytab) *client.Client {
	return client.NewWithKeytab(c.name.PrincipalNameString(), c.realm, keys, c.config, client.DisablePAFXFAST(true))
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

// Initiate starts a login to service, given as NAME/HOST, with @REALM unless that is the client's.
// The first Step takes no token, and may wait for the KDC.
func (c *Client) Initiate(service string) *Initiator {
	i := &Initiator{client: c, service: service}
	i.next = i.sendTicket
	return i
}

func (i *Initiator) sendTicket([]byte) (token []byte, err error) {
	c := i.client
	i.grant, err = i.client.grantFor(i.service)
	if err != nil {
		return nil, fmt.Errorf("%q got no ticket for %q: %w", c, i.service, err)
	}
	i.sent, err = types.NewAuthenticator(c.realm, c.name)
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
	return i.wrapper.wrap(noSecurityLayer + i.client.String())
}
