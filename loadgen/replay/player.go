package replay

import (
	"bufio"
	"fmt"
	"math"
	"sync"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/wire"
)

// player is one session. It sends on one goroutine and reads on another, so that it waits for no reply that the log does not make it wait for.
type player struct {
	*stage
	server int
	// These are the director's: the last step that it has handed over, and the deletes of this session's ephemerals that may be unanswered.
	latest  *step
	deletes []*step

	mutex sync.Mutex
	// The window bounds both of these.
	queued, inFlight []*step
	wake             chan struct{}

	// These are the sending goroutine's.
	conn  *wire.Conn
	out   []byte
	xid   jute.Xid
	pings *time.Ticker
}

func (p *player) closeAfter(s *step) {
	for len(p.deletes) > 0 && p.deletes[0].isDone() {
		p.deletes = p.deletes[1:]
	}
	p.deletes = append(p.deletes, s)
}

func (p *player) give(s *step) {
	p.mutex.Lock()
	p.queued = append(p.queued, s)
	p.mutex.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// take removes the first step of one of p's lists, or returns nil.
func (p *player) take(list *[]*step) (s *step) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(*list) > 0 {
		s, (*list)[0], *list = (*list)[0], nil, (*list)[1:]
	}
	return s
}

func (p *player) run() {
	defer p.seats.Release(1)
	if !p.connect() {
		return
	}
	defer p.conn.Close()
	p.pings = time.NewTicker(p.conn.Session.PingInterval())
	defer p.pings.Stop()
	var reading sync.WaitGroup
	reading.Go(func() {
		if err := p.read(); err != nil {
			p.fail(fmt.Errorf("a session on %s ended, and what its last writes did is unknown, so the replay cannot go on: %w", p.dialer.Servers[p.conn.Server], err))
		}
	})
	for closed := false; !closed; {
		s := p.next()
		if s == nil {
			s = &step{op: jute.OpCloseSession}
		}
		p.send(s)
		closed = s.op == jute.OpCloseSession
	}
	p.flush()
	reading.Wait()
}

func (p *player) connect() bool {
	const retryFor = 2 * time.Second
	s := p.next()
	if s == nil || p.dialing.Acquire(p.ctx, 1) != nil {
		return false
	}
	defer p.dialing.Release(1)
	s.sent = time.Now()
	var err error
	p.conn, err = p.dialer.Connect(p.ctx, p.server, clientproto.Session{}, retryFor)
	if err != nil {
		p.fail(err)
		return false
	}
	p.finish(s, jute.OK)
	return true
}

// next waits until the next step may be sent. It returns nil once the replay has ended.
func (p *player) next() *step {
	s := p.take(&p.queued)
	for ; s == nil; s = p.take(&p.queued) {
		if !p.await(p.wake) {
			return nil
		}
	}
	for _, earlier := range s.after {
		if !earlier.isDone() && !p.await(earlier.done) {
			return nil
		}
	}
	s.after = nil // Or each step would keep all earlier ones in memory.
	if p.ctx.Err() != nil {
		return nil
	}
	return s
}

// await sends what it has, and keeps the session alive while it waits.
func (p *player) await(event <-chan struct{}) bool {
	var pings <-chan time.Time
	if p.pings != nil {
		pings = p.pings.C
	}
	for {
		p.flush()
		select {
		case <-event:
			return true
		case <-pings:
			p.out = clientproto.AppendPing(p.out)
		case <-p.ctx.Done():
			return false
		}
	}
}

func (p *player) send(s *step) {
	const flushAt = 64 << 10
	p.xid = p.xid%math.MaxInt32 + 1
	p.out = append(clientproto.AppendRequestHead(p.out, p.xid, s.op, len(s.body)), s.body...)
	s.sent = time.Now()
	p.mutex.Lock()
	p.inFlight = append(p.inFlight, s)
	p.mutex.Unlock()
	if len(p.out) >= flushAt {
		p.flush()
	}
}

// flush leaves it to the reader to report a broken connection.
func (p *player) flush() {
	if len(p.out) == 0 {
		return
	}
	if _, err := p.conn.Write(p.out); err != nil {
		p.conn.Close()
	}
	p.out = nil // An idle session keeps no buffer.
}

// read returns nil once the session is closed.
func (p *player) read() error {
	defer p.conn.Close() // That also ends a write to a server that has stopped reading.
	reader := bufio.NewReader(p.conn)
	for due := jute.Xid(1); ; {
		_ = p.conn.SetReadDeadline(time.Now().Add(p.conn.Session.Timeout)) // A closed socket fails the read.
		header, body, err := clientproto.ReadReply(reader, clientproto.MaxReply)
		if err != nil {
			return err
		}
		if header.Xid == jute.XidPing {
			continue
		}
		s := p.take(&p.inFlight)
		if s == nil || header.Xid != due {
			return fmt.Errorf("%w: xid %d arrived out of turn", loadgen.ErrWrongReply, header.Xid)
		}
		due = due%math.MaxInt32 + 1
		if s.op == jute.OpMulti && header.Code == jute.OK {
			header.Code = multiCode(&body)
		}
		if s.done != nil { // The close at the end of the replay is no step of the log.
			p.finish(s, header.Code)
		}
		if s.op == jute.OpCloseSession {
			return nil
		}
	}
}

// multiCode finds why a multi failed. Every result is then an error, and those before the cause have the code OK.
func multiCode(body *jute.Decoder) jute.Code {
	for {
		var header jute.MultiHeader
		header.Decode(body)
		if body.Err() != nil || header.Done || header.Op != jute.OpError {
			return jute.OK
		}
		if code := jute.Code(body.Int32()); code != jute.OK {
			return code
		}
	}
}

func (p *player) finish(s *step, code jute.Code) {
	if s.name != "" {
		p.score.record(s, code)
	} else if code != s.want {
		p.fail(fmt.Errorf("copy an ephemeral znode: %v", code))
	}
	held := weight(s)
	s.body = nil
	close(s.done)
	p.window.Release(held)
}
