//go:build !linux

package host

// AtIdlePriority needs Linux.
func AtIdlePriority(func() error) error { return ErrNeedsLinux }
