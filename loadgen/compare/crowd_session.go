package compare

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/wire"
)

// crowdSession is one session of a crowd. Its own goroutine does all its work.
type crowdSession struct {
	crowd *crowd
	path  string
	value []byte
	// backwards is the direction in which it goes round the servers. A real client shuffles their list.
	backwards bool

	session         clientproto.Session
	conn            *wire.Conn
	reader          *bufio.Reader
	xid             jute.Xid
	sentAt, heardAt time.Time
	// due is when the next request should be sent, or the present one first should have been.
	due     time.Time
	reading bool
	// The znode's version is at least version, and at most inDoubt writes beyond it.
	version, inDoubt int32

	mutex sync.Mutex
	// server is the one that it is connected to or trying, and home the one that it was on when seen was last emptied.
	server, home int
	seen         hardship
	lastWrite    time.Time // When the latest acknowledged write was sent.
}

func (s *crowdSession) note(h hardship) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seen = s.seen.plus(h)
}

func (s *crowdSession) wroteSince(t time.Time) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lastWrite.After(t)
}

func (s *crowdSession) run(conn *wire.Conn) {
	for ; conn != nil; conn = s.reconnect() {
		err := s.work(conn)
		if errors.Is(err, loadgen.ErrWrongReply) {
			s.crowd.fail(fmt.Errorf("%s, on %s: %w", s.path, conn.RemoteAddr(), err))
		}
		if err == nil {
			return
		}
		s.note(hardship{reconnects: 1})
	}
}

// reconnect returns nil if the crowd ends first.
func (s *crowdSession) reconnect() *wire.Conn {
	servers, step := len(s.crowd.dialers), 1
	if s.backwards {
		step = servers - 1
	}
	for !s.crowd.leaving.Load() && wire.Sleep(s.crowd.failed, rand.N(reconnectPause)) == nil {
		s.mutex.Lock()
		s.server = (s.server + step) % servers
		s.mutex.Unlock()
		conn, err := s.crowd.dialers[s.server].Connect(s.crowd.failed, 0, s.session, 0)
		if err != nil {
			continue
		}
		if conn.Session.ID != s.session.ID {
			s.note(hardship{expiries: 1})
		}
		return conn
	}
	return nil
}

// work makes requests until the connection is lost, or until the crowd leaves, when it returns nil.
func (s *crowdSession) work(conn *wire.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(s.crowd.failed, func() { conn.Close() })()
	s.conn, s.session, s.reader = conn, conn.Session, bufio.NewReaderSize(conn, 512)
	s.sentAt, s.heardAt = time.Now(), time.Now()
	for next := s.due; !s.crowd.leaving.Load(); {
		// It listens while it is idle, and so learns at once of a closed connection.
		if arrived, err := s.listen(next); err != nil {
			return err
		} else if arrived {
			return fmt.Errorf("%w: an answer to no request", loadgen.ErrWrongReply)
		}
		if !s.crowd.gathered.Load() {
			next = s.nextTurn()
			continue
		}
		succeeded, err := s.request()
		if !succeeded {
			s.note(hardship{errors: 1})
		}
		if err != nil {
			return err
		}
		if !succeeded {
			next = time.Now().Add(rand.N(reconnectPause))
			continue
		}
		s.note(hardship{longestWait: time.Since(s.due)})
		next, s.reading = s.nextTurn(), !s.reading
	}
	_, _, _ = s.call(jute.OpCloseSession, nil) // If that fails, the session expires.
	return nil
}

// nextTurn moves due on. Like a thread of an application, a session does not make up for the turns that it has missed.
func (s *crowdSession) nextTurn() time.Time {
	s.due = s.due.Add(time.Since(s.due).Truncate(s.crowd.period) + s.crowd.period)
	return s.due
}

// request makes the next request. Its error means that the connection is of no more use.
func (s *crowdSession) request() (succeeded bool, _ error) {
	op, body := jute.OpGetData, jute.AppendBool(jute.AppendString(nil, s.path), false)
	if !s.reading {
		op, body = jute.OpSetData, jute.AppendInt32(jute.AppendBuffer(jute.AppendString(nil, s.path), s.value), int32(jute.AnyVersion))
		s.inDoubt++
	}
	sent := time.Now()
	code, reply, err := s.call(op, body)
	switch {
	case err != nil:
		return false, err
	case code == jute.NoNode:
		return false, fmt.Errorf("%w: the znode has gone", loadgen.ErrWrongReply)
	case code != jute.OK:
		return false, nil
	}
	if s.reading {
		reply.Buffer()
	} else {
		s.version, s.inDoubt = s.version+1, s.inDoubt-1
	}
	var stat jute.Stat
	stat.Decode(&reply)
	applied := stat.Version - s.version
	if reply.Err() != nil || applied < 0 || applied > s.inDoubt {
		return false, fmt.Errorf("%w: version %d after %d acknowledged writes and %d failed ones, so a write was lost or doubled",
			loadgen.ErrWrongReply, stat.Version, s.version, s.inDoubt)
	}
	s.version, s.inDoubt = stat.Version, s.inDoubt-applied
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seen.applied += int(applied)
	if !s.reading {
		s.lastWrite = sent
	}
	return true, nil
}

func (s *crowdSession) call(op jute.Op, body []byte) (jute.Code, jute.Decoder, error) {
	s.xid++
	if err := s.send(append(clientproto.AppendRequestHead(nil, s.xid, op, len(body)), body...)); err != nil {
		return 0, jute.Decoder{}, err
	}
	for {
		arrived, err := s.listen(time.Now().Add(s.session.Timeout))
		if err != nil {
			return 0, jute.Decoder{}, err
		}
		if arrived {
			break
		}
	}
	header, reply, err := clientproto.ReadReply(s.reader, clientproto.MaxReply)
	if err == nil && header.Xid != s.xid {
		err = fmt.Errorf("%w: xid %d arrived where %d was due", loadgen.ErrWrongReply, header.Xid, s.xid)
	}
	s.session.LastZxid = max(s.session.LastZxid, header.Zxid)
	return header.Code, reply, err
}

func (s *crowdSession) send(frame []byte) error {
	s.sentAt = time.Now()
	_, err := s.conn.Write(frame)
	return err
}

// listen waits until a reply begins to arrive, or until that time. Meanwhile it pings, and gives up on a silent server, when real clients do.
func (s *crowdSession) listen(until time.Time) (arrived bool, _ error) {
	const lengthAndXid = 8
	for {
		ping, giveUp := s.sentAt.Add(s.session.PingInterval()), s.heardAt.Add(s.session.SilenceLimit())
		_ = s.conn.SetReadDeadline(slices.MinFunc([]time.Time{until, ping, giveUp}, time.Time.Compare)) // A closed socket fails the read.
		start, err := s.reader.Peek(lengthAndXid)
		switch now := time.Now(); {
		case err == nil:
			s.heardAt = now
			_ = s.conn.SetReadDeadline(now.Add(s.session.SilenceLimit()))
			if jute.Xid(binary.BigEndian.Uint32(start[4:])) != jute.XidPing {
				return true, nil
			}
			_, _, err = clientproto.ReadReply(s.reader, clientproto.MaxReply)
		case !errors.Is(err, os.ErrDeadlineExceeded) || !now.Before(giveUp):
		case !now.Before(until):
			return false, nil
		default:
			err = s.send(clientproto.AppendPing(nil))
		}
		if err != nil {
			return false, err
		}
	}
}
