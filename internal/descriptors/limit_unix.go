//go:build unix

package descriptors

import (
	"math"
	"syscall"
)

// Limit returns how many descriptors this process may open. Go has already raised the soft limit to the hard one.
func Limit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for bad arguments.
	return int(min(limit.Cur, math.MaxInt32))
}
