package yield

import "golang.org/x/sys/unix"

// Thread lets the kernel run whatever else waits for this core. It goes through the scheduler, which may lend the goroutine's processor out meanwhile.
func Thread() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
