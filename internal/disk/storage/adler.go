package storage

import "encoding/binary"

// adler is a running Adler-32. Every byte logged, snapshotted or recovered
// passes through it, so it takes eight bytes a step where hash/adler32 takes one.
type adler uint32

const (
	adlerStart   adler = 1
	adlerModulus       = 65521
	adlerRun           = 1 << 20 // Bytes that 64-bit sums take without overflow.
)

func checksum(p []byte) uint64 { return uint64(adlerStart.update(p)) }

func (sum adler) update(p []byte) adler {
	a, b := uint64(sum&0xffff), uint64(sum>>16)
	for len(p) > 0 {
		run := p[:min(len(p), adlerRun)]
		p = p[len(run):]
		for ; len(run) >= 8; run = run[8:] {
			// A multiplication adds four 16-bit lanes, weighted, into the top one.
			word := binary.LittleEndian.Uint64(run)
			even, odd := word&0x00ff00ff00ff00ff, word>>8&0x00ff00ff00ff00ff
			b += 8*a + (even*0x0008000600040002+odd*0x0007000500030001)>>48
			a += (even + odd) * 0x0001000100010001 >> 48
		}
		for _, c := range run {
			a += uint64(c)
			b += a
		}
		a, b = a%adlerModulus, b%adlerModulus
	}
	return adler(b<<16 | a)
}
