package zktest

import (
	"crypto/md5"
	"fmt"
	"regexp"

	"rookery/jute"
)

var noncePattern = regexp.MustCompile(`\bnonce="([^"]*)"`)

// Login runs a SASL DIGEST-MD5 exchange (RFC 2831) and returns the server's
// verdict. If that is OK, the server has proved that it knows the password too.
func (c *Conn) Login(user, password string) (jute.Code, error) {
	const realm, uri, cnonce = "zk-sasl-md5", "zookeeper/zk-sasl-md5", "a-client-nonce"
	challenge, err := c.Do(SASL([]byte{}))
	if err != nil || challenge.Code != jute.OK {
		return challenge.Code, err
	}
	match := noncePattern.FindSubmatch(challenge.Data)
	if match == nil {
		return 0, fmt.Errorf("%w: no nonce in the challenge %q", ErrProtocol, challenge.Data)
	}
	nonce := match[1]
	secret := md5.Sum(fmt.Appendf(nil, "%s:%s:%s", user, realm, password))
	proof := func(method string) [md5.Size]byte {
		a1 := md5.Sum(fmt.Appendf(nil, "%s:%s:%s", secret, nonce, cnonce))
		a2 := md5.Sum([]byte(method + ":" + uri))
		return md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", a1, nonce, cnonce, a2))
	}
	verdict, err := c.Do(SASL(fmt.Appendf(nil,
		`charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",maxbuf=65536,response=%x,qop=auth`,
		user, realm, nonce, cnonce, uri, proof("AUTHENTICATE"))))
	if err != nil || verdict.Code != jute.OK {
		return verdict.Code, err
	}
	if want := fmt.Sprintf("rspauth=%x", proof("")); string(verdict.Data) != want {
		return 0, fmt.Errorf("%w: the last token is %q, want %q", ErrProtocol, verdict.Data, want)
	}
	return jute.OK, nil
}
