package reactor

import (
	"io"
	"sync"
	"unsafe"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"
)

// netpoll exports Poll and FDOperator but no way to get a Poll, and its
// Connection cannot pause a flooding client. go.mod pins the version; if
// upstream renames this function the build fails at link time.
//
//go:linkname openPoll github.com/cloudwego/netpoll.openPoll
func openPoll() (netpoll.Poll, error)

// netpoll prints a line for every peer that resets its connection. Handlers hear of each close anyway.
var silenceNetpoll = sync.OnceValue(func() error {
	return netpoll.Configure(netpoll.Config{LoggerOutput: io.Discard})
})

// send writes what the kernel will take at once. The socket never blocks, so
// the call bypasses the scheduler, which would otherwise hand the loop's
// processor to another thread during a long write.
func send(fd int, b []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))),
		uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

// eventIO reads or writes the counter of a nonblocking eventfd. Its only
// failure is EAGAIN, which means that the work is already done.
func eventIO(call uintptr, fd int) {
	count := uint64(1)
	_, _, _ = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
}
