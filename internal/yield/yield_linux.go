package yield

import "golang.org/x/sys/unix"

// yieldThread goes through the scheduler, which may lend the goroutine's processor out meanwhile.
func yieldThread() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
