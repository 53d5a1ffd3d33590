// Package fakeserver is a small in-memory server that the load generator's tests can
// freeze, disconnect and make give wrong answers.
package fakeserver

import (
	"bufio"
	"maps"
	"net"
	"slices"
	"sync"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// Options says how a Server behaves.
type Options struct {
	// Digest, if set, must be presented before any request.
	Digest string
	// MaxConnections, if set, acts as maxClientCnxns does.
	MaxConnections int
	// Tamper sees each reply, without its length, and returns the one to send, or
	// nil to cut every connection. The whole server waits while it runs.
	Tamper func(op jute.Op, reply []byte) []byte
	// Deaf drops every notification.
	Deaf bool
}

// Server serves one tree on any number of listeners.
type Server struct {
	options Options

	mu       sync.Mutex
	zxid     jute.Zxid
	nodes    map[string]*node
	sessions map[jute.SessionID]bool
	clients  map[*client]bool
	requests map[jute.Op]int64
	sources  map[string]bool
}

type client struct {
	conn    net.Conn
	session jute.SessionID
	trusted bool
}

// New returns a Server whose tree holds the root and the given paths.
func New(options Options, paths ...string) *Server {
	s := &Server{
		options: options, nodes: map[string]*node{"/": newNode()}, sessions: map[jute.SessionID]bool{},
		clients: map[*client]bool{}, requests: map[jute.Op]int64{}, sources: map[string]bool{},
	}
	for _, path := range paths {
		s.create(0, path, nil, jute.Persistent)
	}
	return s
}

// State is what a test can learn about a Server.
type State struct {
	Paths, Sources []string
	Sessions       int
	Requests       map[jute.Op]int64
}

// State returns a copy of the present state.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return State{
		Paths: slices.Sorted(maps.Keys(s.nodes)), Sources: slices.Sorted(maps.Keys(s.sources)),
		Sessions: len(s.sessions), Requests: maps.Clone(s.requests),
	}
}

// Serve accepts connections until the listener is closed.
func (s *Server) Serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go s.serve(&client{conn: conn, trusted: s.options.Digest == ""})
	}
}

func (s *Server) serve(c *client) {
	defer c.conn.Close()
	reader := bufio.NewReader(c.conn)
	if word, _ := reader.Peek(4); string(word) == "srvr" {
		_, _ = c.conn.Write([]byte("Mode: standalone\n"))
		return
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clients, c)
	}()
	for handle := s.connect; ; handle = s.request {
		frame, err := clientproto.ReadFrame(reader, clientproto.MaxReply)
		if err != nil {
			return
		}
		d := jute.NewDecoder(frame)
		s.mu.Lock()
		goOn := handle(c, &d)
		s.mu.Unlock()
		if !goOn {
			return
		}
	}
}

func (c *client) send(frame []byte) {
	_, _ = c.conn.Write(jute.AppendBuffer(nil, frame)) // The reader notices a broken connection.
}

func (s *Server) connect(c *client, d *jute.Decoder) bool {
	if s.options.MaxConnections > 0 && len(s.clients) >= s.options.MaxConnections {
		return false
	}
	var request jute.ConnectRequest
	request.Decode(d)
	c.session = request.Session
	if c.session == 0 {
		s.zxid++
		c.session = jute.SessionID(s.zxid)
		s.sessions[c.session] = true
	}
	reply := jute.ConnectReply{Password: make([]byte, 16), HasReadOnly: request.HasReadOnly}
	if s.sessions[c.session] {
		reply.Session, reply.TimeoutMillis = c.session, request.TimeoutMillis
	}
	s.clients[c] = true
	s.sources[c.conn.RemoteAddr().(*net.TCPAddr).IP.String()] = true
	c.send(reply.Append(nil))
	return s.sessions[c.session]
}

func (s *Server) request(c *client, d *jute.Decoder) bool {
	if !s.clients[c] {
		return false
	}
	var header jute.RequestHeader
	header.Decode(d)
	s.requests[header.Op]++
	body, code := s.execute(c, header.Op, d)
	reply := jute.ReplyHeader{Xid: header.Xid, Zxid: s.zxid, Code: code}.Append(nil)
	if code == jute.OK {
		reply = append(reply, body...)
	}
	if s.options.Tamper != nil {
		reply = s.options.Tamper(header.Op, reply)
	}
	if reply == nil {
		for other := range s.clients {
			other.conn.Close()
		}
		clear(s.clients)
		return false
	}
	c.send(reply)
	if header.Op == jute.OpCloseSession {
		delete(s.clients, c)
	}
	return header.Op != jute.OpCloseSession
}
