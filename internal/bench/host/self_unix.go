//go:build unix

package host

import (
	"math"
	"syscall"
	"time"
)

// OwnCPU returns the processor time that this process has used.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// DescriptorLimit returns how many descriptors this process may open. Go has
// already raised the soft limit to the hard one.
func DescriptorLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for bad arguments.
	return int(min(limit.Cur, math.MaxInt32))
}
