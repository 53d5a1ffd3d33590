package epoll

import (
	"errors"
	"unsafe"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"rookery/reactor"
)

// socket is a reactor.Socket over a nonblocking descriptor. It also passes netpoll's events on to the loop.
type socket struct {
	loop     *loop
	conn     *reactor.Conn
	operator *netpoll.FDOperator
	fd       int
}

func (l *loop) adopt(fd int, arrival reactor.Arrival) {
	if l.onReceived == nil {
		l.onReceived = l.received
	}
	op := l.poll.Alloc()
	s := &socket{loop: l, operator: op, fd: fd}
	op.FD, op.Inputs, op.InputAck, op.OnHup = fd, s.lendReadBuffer, l.onReceived, s.hungUp
	s.conn = l.driver.Adopt(s, arrival)
}

// Send implements reactor.Socket. The descriptor never blocks, so the call bypasses Go's
// scheduler, which would otherwise hand the loop's processor to another thread during a long write.
func (s *socket) Send(b []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))),
		uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

// Watch implements reactor.Socket. netpoll can change a registration only between reading
// and reading with writing, so for any other change the socket is removed and added again.
func (s *socket) Watch(old, wanted reactor.Interest) error {
	poll := s.loop.poll
	if wanted&reactor.Writable != 0 && s.operator.OnWrite == nil {
		s.operator.OnWrite = s.writable // Only now, since it takes memory and most sockets never fill.
	}
	var err error
	if old&wanted&reactor.Readable == 0 {
		if old != 0 {
			_ = poll.Control(s.operator, netpoll.PollDetach) // Fails if netpoll saw a hang-up first.
		}
		if wanted == reactor.Writable {
			err = poll.Control(s.operator, netpoll.PollWritable)
		} else if wanted != 0 {
			err = poll.Control(s.operator, netpoll.PollReadable)
		}
	} else if wanted == reactor.Readable {
		err = poll.Control(s.operator, netpoll.PollRW2R)
	}
	if err == nil && wanted == reactor.Readable|reactor.Writable {
		err = poll.Control(s.operator, netpoll.PollR2RW)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil // netpoll has removed the socket, and its hang-up is on the way to the loop.
	}
	return err
}

// CloseWrite implements reactor.Socket. It fails only if the connection has, which epoll reports.
func (s *socket) CloseWrite() { _ = unix.Shutdown(s.fd, unix.SHUT_WR) }

// Close implements reactor.Socket.
func (s *socket) Close(reason error) {
	l := s.loop
	l.poll.Free(s.operator)
	l.leaving = true
	l.server.returnDescriptor(s.conn.RemoteAddr(), s.conn.IsProbe(), reason)
	_ = unix.Close(s.fd) // The descriptor is gone whatever close says.
}

func (s *socket) lendReadBuffer(vectors [][]byte) [][]byte {
	s.loop.reading = s.conn
	vectors[0] = s.loop.driver.ReadBuffer(s.conn)
	if vectors[0] == nil {
		return nil
	}
	return vectors[:1]
}

// received directly follows the lendReadBuffer of the same socket.
func (l *loop) received(n int) error {
	l.driver.Received(l.reading, n)
	return nil
}

func (s *socket) writable(netpoll.Poll) error {
	s.loop.driver.Writable(s.conn)
	return nil
}

// hungUp runs on a goroutine of netpoll's, after it has removed the socket from epoll.
func (s *socket) hungUp(netpoll.Poll) error {
	s.loop.portable.Post(func() { s.loop.driver.HungUp(s.conn) })
	return nil
}
