package fakeserver

import (
	"io"
	"net"
	"sync"

	"rookery/jute"
)

// Canned does as little as a server can for a workload of reads: it answers
// getData with bytes prepared at the create, and everything else with a bare OK.
func Canned(listener net.Listener) {
	c := &canned{bodies: map[string][]byte{}}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go c.serve(conn)
	}
}

type canned struct {
	mu     sync.Mutex
	bodies map[string][]byte
}

func (c *canned) serve(conn net.Conn) {
	defer conn.Close()
	in := make([]byte, 16<<10)
	var out []byte
	for held, greeted := 0, false; ; {
		n, err := conn.Read(in[held:])
		if err != nil || n == 0 {
			return
		}
		rest := in[:held+n]
		if !greeted && string(rest) == "srvr" {
			_, _ = io.WriteString(conn, "Mode: standalone\n")
			return
		}
		c.mu.Lock()
		for out = out[:0]; ; greeted = true {
			var frame []byte
			frame, rest, err = jute.NextFrame(rest, len(in))
			if err != nil {
				break
			}
			b, start := jute.BeginFrame(out)
			out = jute.EndFrame(c.answer(b, frame, greeted), start)
		}
		c.mu.Unlock()
		held = copy(in, rest)
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

func (c *canned) answer(b, frame []byte, greeted bool) []byte {
	if !greeted {
		return (&jute.ConnectReply{TimeoutMillis: 30_000, Session: 1, Password: []byte{}}).Append(b)
	}
	d := jute.NewDecoder(frame)
	var header jute.RequestHeader
	header.Decode(&d)
	b = jute.ReplyHeader{Xid: header.Xid, Zxid: 1}.Append(b)
	switch path := d.Buffer(); header.Op {
	case jute.OpGetData:
		return append(b, c.bodies[string(path)]...)
	case jute.OpCreate:
		data := d.Buffer()
		stat := jute.Stat{Czxid: 1, Mzxid: 1, DataLength: int32(len(data))}
		c.bodies[string(path)] = stat.Append(jute.AppendBuffer(nil, data))
	}
	return b
}
