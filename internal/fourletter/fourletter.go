// Package fourletter sends four-letter commands, such as srvr, to Rookery or Java ZooKeeper.
package fourletter

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
)

// maxAnswer bounds what is read of an answer. The rest is dropped. A member's part of `rookery top` can take a few MiB.
const maxAnswer = 16 << 20

// Ask sends a command to a client port and returns the answer, or as much as came
// before ctx ended. The connection is plain if config is nil.
func Ask(ctx context.Context, address, word string, config *tls.Config) (string, error) {
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, maxAnswer))
	if len(answer) > 0 {
		err = nil // Java may reset the connection after its answer.
	}
	return string(answer), err
}

// Srvr is an answer to srvr. It maps the name before each line's colon, such as "Mode", to the value after it.
type Srvr map[string]string

// ParseSrvr splits an answer to srvr. That of a server which is not serving has no "Mode".
func ParseSrvr(answer string) Srvr {
	values := Srvr{}
	for line := range strings.Lines(answer) {
		name, value, _ := strings.Cut(line, ":")
		values[name] = strings.Join(strings.Fields(value), " ")
	}
	return values
}

// Version returns the server's version without the date of its build.
func (s Srvr) Version() string {
	version, _, _ := strings.Cut(s["Zookeeper version"], ",")
	return version
}
