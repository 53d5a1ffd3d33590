package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"rookery/jute"
)

// LoginStatus says how far a SASL exchange has come.
type LoginStatus int32

// The statuses, with ZooKeeper's numbers.
const (
	LoginFailed    LoginStatus = -1
	LoginContinues LoginStatus = 0
	LoginSucceeded LoginStatus = 1
)

const (
	loginMagic int64 = 0x5F2435013501EDCC
	// maxLoginToken has room for a Kerberos ticket with many groups in it.
	maxLoginToken = 64 << 10
)

// Login is one packet of a SASL exchange between servers.
type Login struct {
	Status LoginStatus
	Token  []byte
}

// Encode returns the packet. Java fails on a null token, so none is written.
func (l Login) Encode() []byte {
	return jute.AppendString(jute.AppendInt32(jute.AppendInt64(nil, loginMagic), l.Status), string(l.Token))
}

// StartsLogin reports whether a Login comes next, and consumes nothing.
func StartsLogin(in *bufio.Reader) bool {
	magic, err := in.Peek(8)
	return err == nil && int64(binary.BigEndian.Uint64(magic)) == loginMagic
}

// ReadLogin reads what Encode writes.
func ReadLogin(r io.Reader) (Login, error) {
	var head [8 + 4 + 4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Login{}, err
	}
	d := jute.NewDecoder(head[:])
	magic, status, size := d.Int64(), LoginStatus(d.Int32()), int(d.Int32())
	if magic != loginMagic || status < LoginFailed || status > LoginSucceeded {
		return Login{}, fmt.Errorf("%w: %x is not a SASL packet; check quorum.auth.enableSasl on that server", ErrMalformed, head[:12])
	}
	if size < -1 || size > maxLoginToken {
		return Login{}, fmt.Errorf("%w: a SASL token of %d bytes, limit is %d", ErrMalformed, size, maxLoginToken)
	}
	token, err := readExactly(r, max(size, 0))
	return Login{Status: status, Token: token}, err
}
