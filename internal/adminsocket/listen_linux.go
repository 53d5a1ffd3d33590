package adminsocket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"sync"
	"syscall"
)

// Listen creates the socket, in place of one that a killed server has left. Closing the listener removes it.
func Listen(path string) (net.Listener, error) {
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The file takes the mode that the socket has when it is bound, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(controlErr, err)
	}}
	var bound net.Listener
	err := withAddress(path, func(address string) (err error) {
		bound, err = config.Listen(context.Background(), "unix", address)
		return err
	})
	if err != nil {
		return nil, err
	}
	l := &listener{UnixListener: bound.(*net.UnixListener)}
	l.SetUnlinkOnClose(false) // The address may have named a descriptor that is closed by now.
	l.remove = sync.OnceValue(func() error { return os.Remove(path) })
	return l, nil
}

// CheckPath fails if something that Listen would not replace is in the socket's place.
func CheckPath(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket && (!info.Mode().IsRegular() || info.Size() > 0): // Some tools copy a socket as an empty file.
		return fmt.Errorf("%s exists and is not a socket", path)
	}
	return nil
}

func removeStale(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	if conn, err := Dial(context.Background(), path); err == nil {
		conn.Close()
		return fmt.Errorf("another process listens on %s", path)
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type listener struct {
	*net.UnixListener
	remove func() error
}

// Accept checks each caller again, since a shared folder may ignore a file's mode, and a chmod -R changes it.
// The String of a connection's RemoteAddr is the name of its user.
func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if uid, err := callerOf(conn); err == nil && (uid == 0 || uid == os.Geteuid()) {
			return callerConn{conn, caller(uid)}, nil
		}
		conn.Close()
	}
}

func (l *listener) Close() error { return errors.Join(l.remove(), l.UnixListener.Close()) }

func callerOf(conn *net.UnixConn) (uid int, err error) {
	socket, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *syscall.Ucred
	controlErr := socket.Control(func(fd uintptr) {
		credentials, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}

type callerConn struct {
	net.Conn
	caller caller
}

func (c callerConn) RemoteAddr() net.Addr { return c.caller }

// caller is a user id.
type caller int

func (caller) Network() string { return "unix" }

func (c caller) String() string {
	uid := strconv.Itoa(int(c))
	if known, err := user.LookupId(uid); err == nil { // A container's user often has no name.
		return known.Username
	}
	return uid
}
