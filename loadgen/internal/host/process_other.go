//go:build !linux

package host

// CPUs returns the cores that this process may be pinned to: none here.
func CPUs() []int { return nil }

// PinSelf needs Linux.
func PinSelf([]int) error { return ErrNeedsLinux }

// OnCPUs needs Linux.
func OnCPUs([]int, func() error) error { return ErrNeedsLinux }

// UsageOf needs Linux.
func UsageOf(int) (Usage, error) { return Usage{}, ErrNeedsLinux }

// RequireDisk needs Linux.
func RequireDisk(string) error { return ErrNeedsLinux }

// Model returns the processor's name, which is not known here.
func Model() string { return "" }

// SyncDisk has nothing to do, since no servers are started here.
func SyncDisk(string) error { return nil }

// Freeze needs Linux.
func Freeze(int, bool) error { return ErrNeedsLinux }
