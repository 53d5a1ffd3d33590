// Package prefetch asks the processor for memory that is about to be used.
package prefetch

import "unsafe"

// All starts to bring the first byte of each item into the cache. None may be nil.
func All[T any](items []*T) {
	lines(unsafe.Slice((**byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)))
}
