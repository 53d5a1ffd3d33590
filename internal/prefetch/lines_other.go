//go:build !amd64

package prefetch

import "runtime"

// lines loads the bytes in a loop so short that their misses overlap.
func lines(bytes []*byte) {
	var sum byte
	for _, b := range bytes {
		sum += *b
	}
	runtime.KeepAlive(sum)
}
