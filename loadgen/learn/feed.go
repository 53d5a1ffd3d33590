package learn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"rookery/internal/clientproto"
	"rookery/internal/fifo"
	"rookery/jute"
	"rookery/loadgen/operation"
	"rookery/loadgen/wire"
)

// A notification has no size, so the feed asks for the Stat of some of the znodes that are written.
const (
	statsPerSecond = 1000
	statsInFlight  = 256
)

// The feed's xids say what each request was for.
const (
	statXid jute.Xid = iota + 1
	barrierXid
)

// feed hears of every change under a root, through one recursive watch.
type feed struct {
	conn *wire.Conn
	// barriers has the answer to each request with barrierXid, of which one is in flight at a time.
	barriers chan jute.Code
	done     chan struct{}
	err      error // Set before done is closed.

	// mu guards the observation and all below, and is held for a write to conn.
	mu       sync.Mutex
	o        *observation
	counting bool
	own      ownTraffic
	// txn holds the changes that have come with zxid.
	txn     []change
	zxid    jute.Zxid
	asked   fifo.Queue[change]
	waiting int
	limiter *rate.Limiter
}

// ownTraffic is what the feed itself has added to the servers' counts.
type ownTraffic struct {
	requests, notifications float64
	withoutZxids            bool
}

func openFeed(ctx context.Context, dialer *wire.Dialer, root string, o *observation) (*feed, error) {
	conn, err := dialer.Connect(ctx, 0, clientproto.Session{}, 0)
	if err != nil {
		return nil, err
	}
	f := &feed{conn: conn, o: o, barriers: make(chan jute.Code, 1), done: make(chan struct{}), limiter: rate.NewLimiter(statsPerSecond, statsPerSecond)}
	go func() {
		f.err = f.read()
		close(f.done)
	}()
	go f.ping()
	const recursive = int32(1)
	if err := f.barrier(ctx, jute.OpAddWatch, jute.AppendInt32(jute.AppendString(nil, root), recursive)); err != nil {
		f.close()
		return nil, fmt.Errorf("set a recursive watch, which needs ZooKeeper 3.6; for an older server, learn from its data files: %w", err)
	}
	return f, nil
}

// send needs mu. The requests in flight are too few to fill the socket, and a broken one fails the reader.
func (f *feed) send(xid jute.Xid, op jute.Op, body []byte) {
	f.own.requests++
	_, _ = f.conn.Write(append(clientproto.AppendRequestHead(nil, xid, op, len(body)), body...))
}

func (f *feed) ping() {
	ticker := time.NewTicker(f.conn.Session.PingInterval())
	defer ticker.Stop()
	for {
		select {
		case <-f.done:
			return
		case <-ticker.C:
			f.mu.Lock()
			f.send(jute.XidPing, jute.OpPing, nil)
			f.mu.Unlock()
		}
	}
}

// barrier sends a request and waits for its answer, which comes after every notification of what happened before.
func (f *feed) barrier(ctx context.Context, op jute.Op, body []byte) error {
	f.mu.Lock()
	f.send(barrierXid, op, body)
	f.mu.Unlock()
	select {
	case code := <-f.barriers:
		if code != jute.OK {
			return errors.New(code.String())
		}
		return nil
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *feed) begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counting, f.own = true, ownTraffic{}
}

// end gives the observation back to the caller.
func (f *feed) end(ctx context.Context) (ownTraffic, error) {
	err := f.barrier(ctx, jute.OpSync, jute.AppendString(nil, "/"))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.o.noteTxn(f.txn)
	f.counting = false
	return f.own, err
}

func (f *feed) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = f.barrier(ctx, jute.OpCloseSession, nil) // Otherwise the session expires.
	f.conn.Close()
	<-f.done
}

func (f *feed) read() error {
	reader := bufio.NewReaderSize(f.conn, 64<<10)
	for {
		if reader.Buffered() == 0 {
			_ = f.conn.SetReadDeadline(time.Now().Add(f.conn.Session.Timeout)) // A closed socket fails the read.
		}
		header, body, err := clientproto.ReadReply(reader, clientproto.MaxReply)
		if err != nil {
			return err
		}
		f.mu.Lock()
		switch {
		case header.Xid == barrierXid && len(f.barriers) == 0:
			f.barriers <- header.Code
		case !f.counting:
		case header.Xid == jute.XidNotification:
			err = f.notified(header.Zxid, &body)
		case header.Xid == statXid && f.waiting > 0:
			f.statted(header.Code, &body)
		}
		f.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

var verbsOfEvents = map[jute.EventType]operation.Verb{jute.NodeCreated: operation.Create, jute.NodeDeleted: operation.Delete, jute.NodeDataChanged: operation.Set}

func (f *feed) notified(zxid jute.Zxid, body *jute.Decoder) error {
	event, znode, err := clientproto.DecodeNotification(body)
	f.own.notifications++
	verb, known := verbsOfEvents[event]
	if err != nil || !known || isServersOwn(string(znode)) {
		return err
	}
	f.own.withoutZxids = zxid <= 0 // Before 3.9.
	if zxid != f.zxid || zxid <= 0 {
		f.o.noteTxn(f.txn)
		f.txn, f.zxid = f.txn[:0], zxid
	}
	c := f.o.noteChange(verb, string(znode))
	f.txn = append(f.txn, c)
	if verb != operation.Delete && f.waiting < statsInFlight && f.limiter.Allow() {
		f.asked.Push(c)
		f.waiting++
		f.send(statXid, jute.OpExists, jute.AppendBool(jute.AppendBuffer(nil, znode), false))
	}
	return nil
}

func (f *feed) statted(code jute.Code, body *jute.Decoder) {
	c := f.asked.Pop()
	f.waiting--
	var stat jute.Stat
	stat.Decode(body)
	if code == jute.OK && body.Err() == nil {
		c.class.written.add(int(stat.DataLength), 1)
		c.class.createsEphemeral = c.class.createsEphemeral || (c.verb.Creates() && stat.EphemeralOwner != 0)
	}
}
