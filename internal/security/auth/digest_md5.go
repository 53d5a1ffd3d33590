package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

const (
	// maxDigestToken is the limit that RFC 2831 sets.
	maxDigestToken  = 4096
	firstNonceCount = "00000001"
	qopAuth         = "auth"
)

// digestService differs between the client port and the quorum ports, so that a login made for one is useless on the other.
type digestService struct{ realm, uri string }

var (
	clientService = digestService{"zk-sasl-md5", "zookeeper/zk-sasl-md5"}
	peerService   = digestService{"zk-quorum-sasl-md5", "zookeeper-quorum/zk-quorum-sasl-md5"}
)

// digestAcceptor is the server's side of one DIGEST-MD5 exchange (RFC 2831).
type digestAcceptor struct {
	service   digestService
	passwords map[string]string
	nonce     string // Empty until the challenge has been sent.
	user      string
	over      bool
}

func (d *digestAcceptor) User() string { return d.user }

func (d *digestAcceptor) Step(token []byte) (reply []byte, done bool, err error) {
	if d.over {
		return nil, false, errSASLOver
	}
	if d.nonce == "" && len(token) == 0 {
		d.nonce = rand.Text()
		return fmt.Appendf(nil, `realm="%s",nonce="%s",charset=utf-8,algorithm=md5-sess`, d.service.realm, d.nonce), false, nil
	}
	d.over = true
	if d.nonce == "" {
		return nil, false, fmt.Errorf("%w: the first token must be empty; is the client using Kerberos?", ErrSASL)
	}
	response, err := parseDirectives(string(token))
	if err != nil {
		return nil, false, err
	}
	if name := response.firstUnacceptable(d.service, d.nonce); name != "" {
		return nil, false, fmt.Errorf("%w: %s is wrong or missing", ErrSASL, name)
	}
	// An authzid enters the hash but never chooses the identity.
	d.user = response["username"]
	password, known := d.passwords[d.user]
	// The hash comes first so that an unknown user takes as long as a known one.
	want := response.digest(password, "AUTHENTICATE")
	if subtle.ConstantTimeCompare([]byte(want), []byte(response["response"])) != 1 || !known {
		return nil, false, fmt.Errorf("%w: wrong password or unknown SASL user %.64q", ErrBadCredentials, d.user)
	}
	return []byte("rspauth=" + response.digest(password, "")), true, nil
}

// digestInitiator is the client's side of one DIGEST-MD5 exchange.
type digestInitiator struct {
	service        digestService
	user, password string
	steps          int
	wantProof      string
}

var quoteDirective = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace

func (d *digestInitiator) Step(token []byte) (reply []byte, done bool, err error) {
	d.steps++
	if d.steps == 1 {
		return []byte{}, false, nil
	}
	received, err := parseDirectives(string(token))
	switch {
	case err != nil:
		return nil, false, err
	case d.steps == 2:
		response := directives{"username": d.user, "realm": d.service.realm, "nonce": received["nonce"], "cnonce": rand.Text(), "digest-uri": d.service.uri}
		d.wantProof = response.digest(d.password, "")
		reply = fmt.Appendf(nil, "charset=utf-8,nc=%s,qop=%s,response=%s", firstNonceCount, qopAuth, response.digest(d.password, "AUTHENTICATE"))
		for name, value := range response {
			reply = fmt.Appendf(reply, `,%s="%s"`, name, quoteDirective(value))
		}
		return reply, false, nil
	case d.steps > 3 || d.wantProof == "":
		return nil, false, errSASLOver
	case subtle.ConstantTimeCompare([]byte(received["rspauth"]), []byte(d.wantProof)) != 1:
		return nil, false, fmt.Errorf("%w: the server does not know the password", ErrBadCredentials)
	}
	return nil, true, nil
}

// directives holds the NAME=VALUE pairs of a token, with names in lower case.
type directives map[string]string

func (d directives) firstUnacceptable(service digestService, nonce string) string {
	absentOr := func(name, want string) bool {
		value, present := d[name]
		return !present || strings.EqualFold(value, want)
	}
	switch {
	case d["nonce"] != nonce:
		return "nonce"
	case d["realm"] != service.realm:
		return "realm"
	case !strings.EqualFold(d["digest-uri"], service.uri):
		return "digest-uri"
	case d["cnonce"] == "":
		return "cnonce"
	case !absentOr("nc", firstNonceCount):
		return "nc"
	case !absentOr("qop", qopAuth):
		return "qop"
	case !absentOr("charset", "utf-8"):
		return "charset"
	}
	return ""
}

// digest is the response-value of RFC 2831, section 2.1.2.1.
func (d directives) digest(password, method string) string {
	secret := md5.Sum([]byte(latin1IfPossible(d["username"]) + ":" + d["realm"] + ":" + latin1IfPossible(password)))
	a1 := []string{string(secret[:]), d["nonce"], d["cnonce"]}
	if authzid, present := d["authzid"]; present {
		a1 = append(a1, authzid)
	}
	return hexMD5(hexMD5(a1...), d["nonce"], firstNonceCount, d["cnonce"], qopAuth, hexMD5(method, d["digest-uri"]))
}

func hexMD5(parts ...string) string {
	sum := md5.Sum([]byte(strings.Join(parts, ":")))
	return hex.EncodeToString(sum[:])
}

// latin1IfPossible is how the RFC has a name or password enter the hash.
func latin1IfPossible(text string) string {
	if encoded, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return encoded
	}
	return text
}

const linearSpace = " \t\r\n"

func parseDirectives(text string) (directives, error) {
	if len(text) > maxDigestToken {
		return nil, fmt.Errorf("%w: %d bytes, limit is %d", ErrSASL, len(text), maxDigestToken)
	}
	parsed := directives{}
	for {
		text = strings.TrimLeft(text, linearSpace+",")
		if text == "" {
			return parsed, nil
		}
		name, rest, hasValue := strings.Cut(text, "=")
		value, rest, ok := cutDirectiveValue(strings.TrimLeft(rest, linearSpace))
		if !hasValue || !ok {
			return nil, fmt.Errorf("%w: it is not a list of NAME=VALUE", ErrSASL)
		}
		name = strings.ToLower(strings.TrimRight(name, linearSpace))
		if _, repeated := parsed[name]; repeated {
			return nil, fmt.Errorf("%w: %.64q appears twice", ErrSASL, name)
		}
		parsed[name], text = value, rest
	}
}

func cutDirectiveValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		value, rest, _ = strings.Cut(text, ",")
		return strings.TrimRight(value, linearSpace), rest, true
	}
	var unquoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			rest = strings.TrimLeft(text[i+1:], linearSpace)
			return string(unquoted), rest, rest == "" || rest[0] == ','
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return "", "", false
}
