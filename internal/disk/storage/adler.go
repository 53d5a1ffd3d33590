package storage

import "encoding/binary"

// adler is a running Adler-32. Every byte logged, snapshotted or recovered
// passes through it, so it takes 32 bytes a step where hash/adler32 takes one.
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
		for ; len(run) >= 32; run = run[32:] {
			even0, odd0 := lanes(run)
			even1, odd1 := lanes(run[8:])
			even2, odd2 := lanes(run[16:])
			even3, odd3 := lanes(run[24:])
			one := even0 + odd0
			two := one + even1 + odd1
			three := two + even2 + odd2
			b += 32*a + 8*total(one+two+three) + weighted(even0+even1+even2+even3, odd0+odd1+odd2+odd3)
			a += total(three + even3 + odd3)
		}
		for ; len(run) >= 8; run = run[8:] {
			even, odd := lanes(run)
			b += 8*a + weighted(even, odd)
			a += total(even + odd)
		}
		for _, c := range run {
			a += uint64(c)
			b += a
		}
		a, b = a%adlerModulus, b%adlerModulus
	}
	return adler(b<<16 | a)
}

// lanes spreads eight bytes over two words of four 16-bit lanes.
func lanes(p []byte) (even, odd uint64) {
	word := binary.LittleEndian.Uint64(p)
	return word & 0x00ff00ff00ff00ff, word >> 8 & 0x00ff00ff00ff00ff
}

// total adds up four lanes. The multiplication gathers them in the top one.
func total(lanes uint64) uint64 { return lanes * 0x0001000100010001 >> 48 }

// weighted counts the first byte's lane eight times, and the last one's once.
func weighted(even, odd uint64) uint64 {
	return (even*0x0008000600040002 + odd*0x0007000500030001) >> 48
}
