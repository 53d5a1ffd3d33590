//go:build !linux

package poll

// New returns this system's best Poller.
func New(slots int) (Poller, error) { return NewPortable(slots), nil }
