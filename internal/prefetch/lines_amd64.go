package prefetch

// lines returns before the memory has arrived, which a load would not. Go has no other way to PREFETCHT0.
//
//go:noescape
func lines(bytes []*byte)
