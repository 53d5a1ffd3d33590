//go:build !linux

package yield

// Thread does nothing.
func Thread() {}
