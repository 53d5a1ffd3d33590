package admin

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"rookery/internal/fourletter"
	"rookery/internal/model/membership"
	"rookery/internal/monitor/top"
)

// A server shows the whole ensemble by asking the other members on their client ports, which their server.N lines name.
// srvr, which Java has too, gives a member's role. peerWord gives its part of `rookery top`. Both that question and its answer are
// sealed with a key from the members' shared secret, so no login is passed on, and nobody else can ask or listen in.
const (
	peerWord = "rtop"
	// peerQuestionSize is that of an empty sealed message: a nonce and a tag.
	peerQuestionSize = 12 + 16
	peerTimeout      = 2 * time.Second
)

var errNoSecret = errors.New("the members share no secret while they use Java's session passwords; give rookery top each AdminServer with --server")

// peerCipher returns nil if there is no secret.
func (m *Monitor) peerCipher() cipher.AEAD {
	secret := m.source.Secret()
	if secret == nil {
		return nil
	}
	key, keyErr := hkdf.Key(sha256.New, secret, nil, "rookery top", 32)
	block, blockErr := aes.NewCipher(key)
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	if err := errors.Join(keyErr, blockErr, err); err != nil {
		panic("admin: AES-GCM refuses a 256-bit key: " + err.Error())
	}
	return sealer
}

// answerPeer is the four-letter command peerWord. The answer is bound to its question, so an old one cannot be played back.
func (m *Monitor) answerPeer(w io.Writer, question []byte) error {
	sealer := m.peerCipher()
	if sealer == nil {
		return errNotAPeer
	}
	if _, err := sealer.Open(nil, nil, question, []byte(peerWord)); err != nil {
		return errNotAPeer
	}
	report := m.forPeers.get(func() *top.Report { return m.observer.Report(context.Background(), false) })
	text, err := json.Marshal(report)
	if err == nil {
		_, err = w.Write(sealer.Seal(nil, nil, text, question))
	}
	return err
}

var errNotAPeer = errors.New(peerWord + " is only for the members of this ensemble")

// askPeers calls ask for each of the other members, all at once, and returns what it gives in their order.
func askPeers[T any](m *Monitor, ask func(context.Context, *peer) T) []T {
	q := m.quorum()
	if q == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), peerTimeout)
	defer cancel()
	self, _ := q.Members.Member(m.config.ServerID)
	answers := make([]T, 0, len(q.Members.Members))
	var asking sync.WaitGroup
	for _, member := range q.Members.Members {
		if member.ID != m.config.ServerID {
			answers = answers[:len(answers)+1]
			answer := &answers[len(answers)-1]
			asking.Go(func() { *answer = ask(ctx, m.findPeer(member, self)) })
		}
	}
	asking.Wait()
	return answers
}

// peer is the way to another member's client port. The address is "" if that is not known.
type peer struct {
	id      membership.ServerID
	address string
	secure  *tls.Config
}

// findPeer takes a member whose line names no client port to have the same ones as this server, unless they share a host.
func (m *Monitor) findPeer(member, self membership.Member) *peer {
	p := &peer{id: member.ID}
	host, _, _ := net.SplitHostPort(member.QuorumAddr) // Membership holds only addresses that split.
	ownHost, _, _ := net.SplitHostPort(self.QuorumAddr)
	plain, secure := m.source.Ports()
	switch {
	case isLoopback(member.ClientHost) && !isLoopback(host) && host != ownHost: // That address would lead to this server.
	case member.ClientPort != 0:
		if !net.ParseIP(member.ClientHost).IsUnspecified() {
			host = member.ClientHost
		}
		p.address = net.JoinHostPort(host, strconv.Itoa(member.ClientPort))
	case host == ownHost:
	case plain > 0:
		p.address = net.JoinHostPort(host, strconv.Itoa(plain))
	case secure > 0:
		// The certificate need not name this host. srvr sends no secret, and peerWord is sealed.
		p.address, p.secure = net.JoinHostPort(host, strconv.Itoa(secure)), m.config.ClientTLS.Client(host, nil, m.logger)
		p.secure.VerifyConnection = nil
	}
	return p
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// ask words its errors for anyone to read: they name no address.
func (p *peer) ask(ctx context.Context, command string) (string, error) {
	if p.address == "" {
		return "", errors.New("its server.N line names no client port that this server can reach")
	}
	answer, err := fourletter.Ask(ctx, p.address, command, p.secure)
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("no answer within %v", peerTimeout)
	case err != nil || answer == "":
		return "", errors.New("its client port does not answer")
	}
	return answer, nil
}

func (p *peer) srvr(ctx context.Context) (fourletter.Srvr, error) {
	answer, err := p.ask(ctx, "srvr")
	values := fourletter.ParseSrvr(answer)
	if err == nil && values["Mode"] == "" {
		err = errors.New("it is not serving")
	}
	return values, err
}

// top asks srvr first, since Java would log peerWord as a broken request.
func (p *peer) top(ctx context.Context, sealer cipher.AEAD) (*top.Report, error) {
	values, err := p.srvr(ctx)
	switch {
	case err != nil:
		return nil, err
	case !strings.Contains(values.Version(), "rookery"):
		return nil, errors.New("it runs Java ZooKeeper")
	case sealer == nil:
		return nil, errNoSecret
	}
	question := sealer.Seal(nil, nil, nil, []byte(peerWord))
	answer, err := p.ask(ctx, peerWord+string(question))
	if err != nil {
		return nil, fmt.Errorf("%w; it runs %.40s", err, values.Version())
	}
	report := new(top.Report)
	text, err := sealer.Open(nil, nil, []byte(answer), question)
	if cmp.Or(err, json.Unmarshal(text, report)) != nil || len(report.Members) != 1 || report.Members[0].ID != int64(p.id) {
		return nil, errors.New("another server answers on its client port, or it does not have the ensemble's secret")
	}
	return report, nil
}
