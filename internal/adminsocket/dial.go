// Package adminsocket is the Unix socket through which the tools on a server's own host reach it.
// Only the server's user and root may connect, so it needs no login.
package adminsocket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// maxAddressBytes is the room for a path in the address of a Unix socket on Linux.
const maxAddressBytes = 107

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (conn net.Conn, err error) {
	err = withAddress(path, func(address string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}

// withAddress calls use with a name for path that fits in a socket's address. An error names path itself.
func withAddress(path string, use func(address string) error) error {
	address := path
	if strings.HasPrefix(path, "@") { // Package net would take that for an abstract socket, which has no permissions.
		address = "./" + path
	}
	if len(address) > maxAddressBytes {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return err
		}
		defer dir.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	err := use(address)
	if failure, ok := errors.AsType[*os.SyscallError](err); ok {
		return &fs.PathError{Op: failure.Syscall, Path: path, Err: failure.Err}
	}
	return err
}
