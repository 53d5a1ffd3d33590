package client

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/jute"
)

// The tests against real servers are in test/tools.

func TestParseConnectString(t *testing.T) {
	tests := []struct {
		in, addrs string
		root      chroot
	}{
		{in: "a", addrs: "a:2181"},
		{in: " a:1, b ,[::1],[::1]:2/app/x\r\n", addrs: "a:1 b:2181 [::1]:2181 [::1]:2", root: "/app/x"},
		{in: "a:1/", addrs: "a:1"},
		{in: ""}, {in: "a,"}, {in: "a:"}, {in: "a:0"}, {in: "a:65536"}, {in: "::1"}, {in: "a/app/"}, {in: "zk://a:1"},
	}
	for _, tt := range tests {
		addrs, root, err := parseConnectString(tt.in)
		if strings.Join(addrs, " ") != tt.addrs || root != tt.root || errors.Is(err, ErrBadArguments) != (tt.addrs == "") {
			t.Errorf("parseConnectString(%q) = %q, %q, %v; want %q, %q", tt.in, addrs, root, err, tt.addrs, tt.root)
		}
	}
}

func TestEventQueueIsBounded(t *testing.T) {
	var q eventQueue
	watchers := slices.Repeat([]Watcher{func(Event) {}}, maxQueuedEvents)
	if err := q.push(Event{}, watchers); err != nil {
		t.Errorf("at the bound: %v", err)
	}
	if err := q.push(Event{}, watchers[:1]); !errors.Is(err, ErrClosed) {
		t.Errorf("past the bound: %v", err)
	}
}

// scriptedServer opens a session, and then answers each request with the next reply.
func scriptedServer(t *testing.T, replies ...[]byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	hello := jute.ConnectReply{TimeoutMillis: 600_000, Session: 1}
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for _, reply := range append([][]byte{hello.Append(nil)}, replies...) {
			var size int32
			_ = binary.Read(conn, binary.BigEndian, &size)
			_, _ = io.CopyN(io.Discard, conn, int64(size))
			_, _ = conn.Write(jute.AppendBuffer(nil, reply))
		}
		_, _ = io.Copy(io.Discard, conn)
	}()
	return listener.Addr().String()
}

func TestBadReplyLosesTheConnection(t *testing.T) {
	good := jute.ReplyHeader{Xid: 1}.Append(nil)
	for name, reply := range map[string][]byte{
		"short header":     good[:5],
		"wrong xid":        jute.ReplyHeader{Xid: 7}.Append(nil),
		"impossible count": jute.AppendInt32(slices.Clone(good), int32(1<<30)),
	} {
		t.Run(name, func(t *testing.T) {
			c, err := Connect(t.Context(), scriptedServer(t, reply), Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			if _, _, err := c.Children(t.Context(), "/", nil); !errors.Is(err, ErrConnectionLoss) {
				t.Errorf("Children: %v", err)
			}
		})
	}
}

func TestSystemErrorIsNamedAndKeepsTheConnection(t *testing.T) {
	refusedMulti := jute.MultiHeader{Op: jute.OpError, Code: jute.SystemError}.Append(jute.ReplyHeader{Xid: 2}.Append(nil))
	c, err := Connect(t.Context(), scriptedServer(t,
		jute.ReplyHeader{Xid: 1, Code: jute.SystemError}.Append(nil),
		jute.AppendMultiEnd(jute.AppendInt32(refusedMulti, jute.SystemError)),
		jute.ReplyHeader{Xid: 3}.Append(nil),
	), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := c.Create(t.Context(), "/a", nil, CreateOptions{}); !errors.Is(err, ErrSystem) {
		t.Errorf("Create: %v", err)
	}
	if _, err := c.Multi(t.Context(), CreateOp("/a", nil, CreateOptions{})); !errors.Is(err, ErrSystem) {
		t.Errorf("Multi: %v", err)
	}
	if err := c.Close(); err != nil {
		t.Errorf("Close: %v", err)
	}
}

func TestSASLServerMustProveItself(t *testing.T) {
	token := func(xid jute.Xid, text string) []byte {
		return jute.AppendString(jute.ReplyHeader{Xid: xid}.Append(nil), text)
	}
	for name, replies := range map[string][][]byte{
		"no challenge": {token(1, "")},
		"wrong proof":  {token(1, `nonce="abc"`), token(2, "rspauth="+strings.Repeat("0", 32))},
	} {
		_, err := Connect(t.Context(), scriptedServer(t, replies...), Options{SASL: Credentials{User: "ann", Password: "secret"}})
		if !errors.Is(err, ErrAuthFailed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCallerCanGiveUpOnASilentServer(t *testing.T) {
	c, err := Connect(t.Context(), scriptedServer(t), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.end(ErrClosed)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := c.Pipeline(ctx, slices.Repeat([]Op{GetOp("/")}, 2*maxInFlight)...); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Pipeline: %v", err)
	}
}
