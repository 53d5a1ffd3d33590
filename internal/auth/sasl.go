package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"rookery/jute"
)

const (
	saslRealm = "zk-sasl-md5"
	saslURI   = "zookeeper/" + saslRealm
	// saslSuper is the user who matches every sasl entry of an ACL.
	saslSuper = "super"
	// maxSASLResponse is the limit that RFC 2831 sets.
	maxSASLResponse = 4096
	firstNonceCount = "00000001"
	qopAuth         = "auth"
)

// ErrSASL reports a token that breaks the rules of DIGEST-MD5.
var ErrSASL = errors.New("invalid SASL DIGEST-MD5 token")

// SASL is the server's side of one DIGEST-MD5 exchange (RFC 2831). It belongs
// to one connection, which gets one attempt.
type SASL struct {
	authority *Authority
	nonce     string // Empty until the challenge has been sent.
	over      bool
}

// NewSASL starts an exchange. It returns nil if no JAAS section is configured;
// a sasl request is then answered with jute.OK and a null token.
func (a *Authority) NewSASL() *SASL {
	if a.options.SASLUsers == nil {
		return nil
	}
	return &SASL{authority: a}
}

// KeepsFailedSASL reports whether a failed Step is answered with jute.OK and a
// null token, and leaves the connection open.
func (a *Authority) KeepsFailedSASL() bool {
	return a.options.AllowSASLFailed && !a.requiresSASL()
}

// SASLFailureCode is the answer to a failed Step that closes the connection.
func (a *Authority) SASLFailureCode() jute.Code {
	if a.requiresSASL() {
		return jute.AuthRequired
	}
	return jute.AuthFailed
}

func (a *Authority) requiresSASL() bool {
	return slices.Contains(a.options.RequiredSchemes, SchemeSASL)
}

// Step answers the client's next token. It returns the connection's
// identities, which are who itself unless this step completed a login.
func (s *SASL) Step(token []byte, who []Identity) (reply []byte, now []Identity, err error) {
	if s.over {
		return nil, who, fmt.Errorf("%w: the exchange is over", ErrSASL)
	}
	if s.nonce == "" && len(token) == 0 {
		s.nonce = rand.Text()
		return fmt.Appendf(nil, `realm="%s",nonce="%s",charset=utf-8,algorithm=md5-sess`, saslRealm, s.nonce), who, nil
	}
	s.over = true
	if s.nonce == "" {
		return nil, who, fmt.Errorf("%w: the first token must be empty; is the client using Kerberos?", ErrSASL)
	}
	user, proof, err := s.verify(token)
	if err != nil {
		return nil, who, err
	}
	added := []Identity{{SchemeSASL, user}}
	if user != "" && slices.Contains(s.authority.options.SuperUsers, user) {
		added = append(added, superIdentity)
	}
	if now, err = withIdentities(who, added...); err != nil {
		return nil, who, err
	}
	return []byte("rspauth=" + proof), now, nil
}

// verify returns the user that token proves, and the server's proof in return.
// An authzid enters the hash but never chooses the identity.
func (s *SASL) verify(token []byte) (user, proof string, err error) {
	if len(token) > maxSASLResponse {
		return "", "", fmt.Errorf("%w: %d bytes, limit is %d", ErrSASL, len(token), maxSASLResponse)
	}
	response, err := parseDirectives(string(token))
	if err != nil {
		return "", "", err
	}
	if name := response.firstUnacceptable(s.nonce); name != "" {
		return "", "", fmt.Errorf("%w: %s is wrong or missing", ErrSASL, name)
	}
	user = response["username"]
	password, known := s.authority.options.SASLUsers[user]
	// The hash comes first so that an unknown user takes as long as a known one.
	want := response.digest(password, "AUTHENTICATE")
	if subtle.ConstantTimeCompare([]byte(want), []byte(response["response"])) != 1 || !known {
		return "", "", fmt.Errorf("%w: wrong password or unknown SASL user %.64q", ErrBadCredentials, user)
	}
	return user, response.digest(password, ""), nil
}

// directives holds the NAME=VALUE pairs of a token, with names in lower case.
type directives map[string]string

func (d directives) firstUnacceptable(nonce string) string {
	absentOr := func(name, want string) bool {
		value, present := d[name]
		return !present || strings.EqualFold(value, want)
	}
	switch {
	case d["nonce"] != nonce:
		return "nonce"
	case d["realm"] != saslRealm:
		return "realm"
	case !strings.EqualFold(d["digest-uri"], saslURI):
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
	parsed := directives{}
	for {
		if text = strings.TrimLeft(text, linearSpace+","); text == "" {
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
