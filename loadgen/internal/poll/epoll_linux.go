package poll

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	noSocket = -1
	// alarmSlot tags the timer and the waker, whose only job is to end a Wait.
	alarmSlot = -1
)

// epoll visits a ready socket with one read and lets the Handler answer with
// one write. Goroutine-per-connection would add a read that finds nothing.
type epoll struct {
	fd, timer int
	armedFor  time.Duration
	sockets   []socket
	events    [256]unix.EpollEvent
	buffer    [256 << 10]byte

	wakerMu sync.Mutex // Keeps Wake from writing to a descriptor number that Close has freed.
	waker   int
}

type socket struct {
	fd     int
	unsent []byte
}

// New returns this system's best Poller.
func New(slots int) (Poller, error) {
	p := &epoll{sockets: make([]socket, slots)}
	for i := range p.sockets {
		p.sockets[i].fd = noSocket
	}
	var pollErr, timerErr, wakerErr error
	p.fd, pollErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	// epoll_wait's own timeout is in milliseconds, too coarse for an open loop.
	p.timer, timerErr = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	p.waker, wakerErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	// Edge-triggered, so that neither has to be read.
	const alarm = unix.EPOLLIN | unix.EPOLLET
	if err := errors.Join(pollErr, timerErr, wakerErr,
		p.control(unix.EPOLL_CTL_ADD, p.timer, alarmSlot, alarm), p.control(unix.EPOLL_CTL_ADD, p.waker, alarmSlot, alarm)); err != nil {
		p.Close()
		return nil, fmt.Errorf("set up epoll: %w", err)
	}
	return p, nil
}

func (p *epoll) control(op, fd, slot int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: events, Fd: int32(slot)}))
}

func (p *epoll) Add(slot int, conn net.Conn) error {
	defer conn.Close()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	err = errors.Join(err, dupErr)
	if err != nil {
		return err
	}
	if err := p.control(unix.EPOLL_CTL_ADD, fd, slot, unix.EPOLLIN); err != nil {
		unix.Close(fd)
		return err
	}
	p.sockets[slot] = socket{fd: fd}
	return nil
}

func (p *epoll) Remove(slot int) {
	if fd := p.sockets[slot].fd; fd != noSocket {
		// A child between fork and exec shares the socket, so closing alone may not deregister it.
		_ = p.control(unix.EPOLL_CTL_DEL, fd, slot, 0)
		unix.Close(fd)
		p.sockets[slot] = socket{fd: noSocket}
	}
}

// transfer is a send or receive that cannot block, so the scheduler need not hear of it.
func transfer(call uintptr, fd int, b []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)),
		unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func (p *epoll) Send(slot int, b []byte) {
	s := &p.sockets[slot]
	if len(s.unsent) == 0 {
		n, _ := transfer(unix.SYS_SENDTO, s.fd, b)
		b = b[n:]
		if len(b) == 0 {
			return
		}
		p.listen(slot, unix.EPOLLIN|unix.EPOLLOUT)
	}
	s.unsent = append(s.unsent, b...)
}

func (p *epoll) sendRest(slot int) {
	s := &p.sockets[slot]
	n, _ := transfer(unix.SYS_SENDTO, s.fd, s.unsent)
	s.unsent = s.unsent[n:]
	if len(s.unsent) == 0 {
		p.listen(slot, unix.EPOLLIN)
	}
}

func (p *epoll) listen(slot int, events uint32) {
	if err := p.control(unix.EPOLL_CTL_MOD, p.sockets[slot].fd, slot, events); err != nil {
		panic(err) // Changing a registered descriptor has no way to fail.
	}
}

func (p *epoll) Wait(now, deadline time.Duration, h Handler) {
	timeout := -1
	if deadline <= now {
		timeout = 0
	} else if deadline != p.armedFor {
		p.armedFor = deadline
		if err := unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(deadline - now))}, nil); err != nil {
			panic(err) // The descriptor is ours and the time is positive.
		}
	}
	ready, _ := unix.EpollWait(p.fd, p.events[:], timeout) // An interrupted wait is an empty one.
	for _, event := range p.events[:max(ready, 0)] {
		slot := int(event.Fd)
		if slot == alarmSlot {
			p.armedFor = 0
			continue
		}
		if p.sockets[slot].fd == noSocket {
			continue
		}
		if event.Events&unix.EPOLLOUT != 0 {
			p.sendRest(slot)
		}
		if event.Events == unix.EPOLLOUT {
			continue
		}
		if n, errno := transfer(unix.SYS_RECVFROM, p.sockets[slot].fd, p.buffer[:]); n > 0 {
			h.Received(slot, p.buffer[:n])
		} else if errno != unix.EAGAIN {
			p.Remove(slot)
			h.Closed(slot)
		}
	}
}

func (p *epoll) Wake() {
	p.wakerMu.Lock()
	defer p.wakerMu.Unlock()
	// Any count but zero will do, in either byte order. It fails only after Close.
	_, _ = unix.Write(p.waker, []byte{0, 0, 0, 1, 0, 0, 0, 0})
}

func (p *epoll) Close() {
	for slot := range p.sockets {
		p.Remove(slot)
	}
	unix.Close(p.fd)
	unix.Close(p.timer)
	p.wakerMu.Lock()
	defer p.wakerMu.Unlock()
	unix.Close(p.waker)
	p.waker = noSocket
}
