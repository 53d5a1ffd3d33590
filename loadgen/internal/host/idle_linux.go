package host

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// idleThread runs what it is sent on one thread, which it keeps for good. Only root could raise that thread's priority
// again. Nor may it end, since a server that was once started from it is killed when it does.
var idleThread = sync.OnceValue(func() chan<- func() {
	tasks := make(chan func())
	go func() {
		runtime.LockOSThread()
		for task := range tasks {
			task()
		}
	}()
	return tasks
})

// AtIdlePriority calls start on a thread that runs only while nothing else wants its core. A process that it starts inherits that.
func AtIdlePriority(start func() error) error {
	done := make(chan error)
	idleThread() <- func() {
		err := os.NewSyscallError("sched_setattr", unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19}, 0))
		if err == nil {
			err = start()
		}
		done <- err
	}
	return <-done
}
