// Package host asks the operating system about this machine and its processes.
package host

import (
	"errors"
	"time"
)

// ErrNeedsLinux is returned by what only Linux can do.
var ErrNeedsLinux = errors.New("starting servers needs Linux; give the addresses of running servers instead")

// Usage is what a process has used so far.
type Usage struct {
	CPU      time.Duration
	RSSBytes int64
}
