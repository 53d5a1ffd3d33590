//go:build interop

package auth

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"rookery/jute"
)

const kazooLogin = `
import sys
from kazoo.client import KazooClient
client = KazooClient(sys.argv[1], sasl_options={"mechanism": "DIGEST-MD5", "username": "bob", "password": sys.argv[2]})
client.start(timeout=60)
client.exists("/")
`

func kazooClient(ctx context.Context, _ *testing.T, addr, password string) *exec.Cmd {
	return exec.CommandContext(ctx, "/usr/bin/python3", "-c", kazooLogin, addr, password)
}

func javaClient(ctx context.Context, t *testing.T, addr, password string) *exec.Cmd {
	jaas := filepath.Join(t.TempDir(), "jaas.conf")
	section := `Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="bob" password="%s"; };`
	if err := os.WriteFile(jaas, fmt.Appendf(nil, section, password), 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-Djava.security.auth.login.config="+jaas,
		"-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/commons-cli.jar",
		"org.apache.zookeeper.ZooKeeperMain", "-server", addr, "stat", "/")
}

func TestSASLWithRealClients(t *testing.T) {
	tests := []struct {
		name, stored, typed string
		client              func(context.Context, *testing.T, string, string) *exec.Cmd
		wantErr             error
	}{
		{"kazoo", "pw", "pw", kazooClient, nil},
		{"kazoo with a wrong password", "pw", "no", kazooClient, ErrBadCredentials},
		{"Java with a Latin-1 password", "pé", "pé", javaClient, nil},
		{"Java with a password beyond Latin-1", "pé鍵", "pé鍵", javaClient, nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			output := make(chan string)
			client := tt.client(ctx, t, listener.Addr().String(), tt.typed)
			go func() {
				text, err := client.CombinedOutput()
				listener.Close()
				output <- fmt.Sprintf("%s%v", text, err)
			}()
			who, err := serveLogin(listener, authority(t, Options{SASLUsers: map[string]string{"bob": tt.stored}}).NewSASL())
			cancel()
			if text := <-output; !errors.Is(err, tt.wantErr) || slices.Contains(who, saslUser) != (err == nil) {
				t.Errorf("login = %v, %v; want %v\n%s", who, err, tt.wantErr, text)
			}
		})
	}
}

// serveLogin plays a server until the client's exists request, which it sends
// only once it has accepted the server's proof.
func serveLogin(listener net.Listener, s *SASL) (who []Identity, err error) {
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	granted := jute.ConnectReply{TimeoutMillis: 60_000, Session: 1, Password: make([]byte, 16), HasReadOnly: true}
	for connected := false; ; connected = true {
		var size uint32
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return nil, err
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return nil, err
		}
		d := jute.NewDecoder(frame)
		var header jute.RequestHeader
		header.Decode(&d)
		reply := jute.ReplyHeader{Xid: header.Xid}.Append(nil)
		switch {
		case !connected:
			reply = granted.Append(nil)
		case header.Op == jute.OpSASL:
			var token []byte
			token, who, err = s.Step(d.Buffer(), who)
			if err != nil {
				return who, err
			}
			reply = jute.AppendBuffer(reply, token)
		case header.Op == jute.OpExists:
			return who, nil
		}
		if _, err := conn.Write(jute.AppendBuffer(nil, reply)); err != nil {
			return nil, err
		}
	}
}
