package client

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"rookery/jute"
)

// ZooKeeper fixes these for DIGEST-MD5.
const (
	saslRealm = "zk-sasl-md5"
	saslURI   = "zookeeper/" + saslRealm
)

var (
	saslNonce  = regexp.MustCompile(`\bnonce="([^"\\]+)"`)
	saslQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

func (c *Client) askSASL(conn *connection, token []byte) ([]byte, error) {
	d, err := c.exchange(conn, conn.nextXid(), jute.OpSASL, jute.AppendBuffer(nil, token))
	return d.Buffer(), err
}

// logInWithPassword runs SASL DIGEST-MD5 (RFC 2831), in which the server too must prove that it knows the password.
func (c *Client) logInWithPassword(conn *connection) error {
	challenge, err := c.askSASL(conn, []byte{})
	if err != nil {
		return err
	}
	match := saslNonce.FindSubmatch(challenge)
	if match == nil {
		return fmt.Errorf("%w: the server does not offer SASL DIGEST-MD5", ErrAuthFailed)
	}
	login, nonce, cnonce := c.options.SASL, match[1], rand.Text()
	secret := md5.Sum([]byte(latin1(login.User) + ":" + saslRealm + ":" + latin1(login.Password)))
	key := md5.Sum(fmt.Appendf(secret[:], ":%s:%s", nonce, cnonce))
	proof := func(method string) [md5.Size]byte {
		return md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", key, nonce, cnonce, md5.Sum([]byte(method+":"+saslURI))))
	}
	answer, err := c.askSASL(conn, fmt.Appendf(nil,
		`charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%x,qop=auth`,
		saslQuoter.Replace(login.User), saslRealm, nonce, cnonce, saslURI, proof("AUTHENTICATE")))
	if err == nil && subtle.ConstantTimeCompare(answer, fmt.Appendf(nil, "rspauth=%x", proof(""))) != 1 {
		return fmt.Errorf("%w: the server did not prove that it knows the password", ErrAuthFailed)
	}
	return err
}

// latin1 gives the bytes that the RFC hashes: ISO 8859-1 if that can hold the text, else UTF-8.
func latin1(text string) string {
	if narrow, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return narrow
	}
	return text
}
