//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// socketTransport is a generator's real sockets. It has no goroutine for each, since the generators share the servers' cores.
type socketTransport struct {
	crowd   *crowd
	source  unix.SockaddrInet4
	servers []unix.SockaddrInet4
	epoll   int
	// sockets has the descriptor of each slot, or zero.
	sockets []int
	events  [256]unix.EpollEvent
	buffer  [4096]byte
}

func newSocketTransport(c *crowd) (_ *socketTransport, err error) {
	t := &socketTransport{crowd: c, sockets: make([]int, c.Sessions)}
	t.source.Addr = [4]byte{127, 0, 1, byte(c.Number + 1)} // An address has too few ports for all generators.
	for _, server := range c.Servers {
		address, err := netip.ParseAddrPort(server)
		if err != nil {
			return nil, err
		}
		t.servers = append(t.servers, unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
	}
	t.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return t, err
}

func (t *socketTransport) dial(slot int32, server int) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.crowd.fail(fmt.Errorf("no socket; use more generators: %w", err))
		return false
	}
	t.sockets[slot] = fd
	t.crowd.fail(errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}), // It leaves no TIME_WAIT.
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		unix.Bind(fd, &t.source)))
	if err := unix.Connect(fd, &t.servers[server]); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return false
	}
	t.watch(unix.EPOLL_CTL_ADD, slot, unix.EPOLLOUT)
	return true
}

func (t *socketTransport) watch(change int, slot int32, events uint32) {
	t.crowd.fail(unix.EpollCtl(t.epoll, change, t.sockets[slot], &unix.EpollEvent{Events: events, Fd: slot}))
}

// send never meets a full socket, since a session has a few small requests in flight at most. epoll reports a failure.
func (t *socketTransport) send(slot int32, b []byte) { _, _ = unix.Write(t.sockets[slot], b) }

func (t *socketTransport) hangUp(slot int32) {
	if fd := t.sockets[slot]; fd != 0 {
		unix.Close(fd)
		t.sockets[slot] = 0
	}
}

func (t *socketTransport) wait() {
	ready, _ := unix.EpollWait(t.epoll, t.events[:], int(tickLength/time.Millisecond)) // An interrupted wait is an empty one.
	t.crowd.readClock()
	for _, event := range t.events[:max(ready, 0)] {
		slot := event.Fd
		if event.Events == unix.EPOLLOUT {
			t.watch(unix.EPOLL_CTL_MOD, slot, unix.EPOLLIN)
			t.crowd.connected(slot)
		} else if n, err := unix.Read(t.sockets[slot], t.buffer[:]); n > 0 {
			t.crowd.received(slot, t.buffer[:n])
		} else if !errors.Is(err, unix.EAGAIN) {
			t.crowd.disconnect(slot)
		}
	}
	if ready == len(t.events) { // What has arrived must be read before any session takes its server for silent.
		t.wait()
	}
}
