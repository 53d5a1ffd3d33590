package host

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// AtIdlePriority calls start on a thread that runs only while nothing else wants its core. A process that it starts inherits that.
func AtIdlePriority(start func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine, since only root may raise a priority again.
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19}, 0); err != nil {
			done <- os.NewSyscallError("sched_setattr", err)
			return
		}
		done <- start()
	}()
	return <-done
}
