package loadtest

import (
	"bufio"
	"net"
	"sync"
	"testing"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// Tap sees a session's frames, without their lengths and after the handshake, and returns those to pass on. Calls never overlap.
type Tap struct {
	// Request may also return a function that the reply to this request goes through.
	Request func(op jute.Op, frame []byte) (_ []byte, onReply func([]byte) []byte)
	// Notification may be nil.
	Notification func()
}

// StartProxy stands before a server until the test ends, and returns its address.
func StartProxy(t *testing.T, server string, tap Tap) string {
	t.Helper()
	listener := Listen(t)
	var mu sync.Mutex
	serve := func(near net.Conn) {
		far, err := net.Dial("tcp", server)
		if err != nil {
			near.Close()
			return
		}
		waiting := map[jute.Xid]func([]byte) []byte{}
		go passFrames(near, far, &mu, func(frame []byte) []byte {
			d := jute.NewDecoder(frame)
			xid := jute.Xid(d.Int32())
			if xid == jute.XidNotification && tap.Notification != nil {
				tap.Notification()
			}
			if onReply := waiting[xid]; onReply != nil {
				frame = onReply(frame)
			}
			delete(waiting, xid)
			return frame
		})
		passFrames(far, near, &mu, func(frame []byte) []byte {
			var header jute.RequestHeader
			d := jute.NewDecoder(frame)
			header.Decode(&d)
			frame, waiting[header.Xid] = tap.Request(header.Op, frame)
			return frame
		})
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func passFrames(to, from net.Conn, mu *sync.Mutex, change func([]byte) []byte) {
	defer to.Close()
	reader := bufio.NewReader(from)
	for handshake := true; ; handshake = false {
		frame, err := clientproto.ReadFrame(reader, clientproto.MaxReply)
		if err != nil {
			return
		}
		if !handshake {
			mu.Lock()
			frame = change(frame)
			mu.Unlock()
		}
		if _, err := to.Write(jute.AppendBuffer(nil, frame)); err != nil {
			return
		}
	}
}
