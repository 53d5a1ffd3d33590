package tree

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"
)

func TestHasherAgreesWithAPlainCRCAtEverySize(t *testing.T) {
	var h hasher
	path := []byte("/p")
	for size := range 2 * len(h.scratch) {
		// Large before small, so that the scratch space is never clean.
		for _, data := range [][]byte{bytes.Repeat([]byte{0xa5}, 2*len(h.scratch)-size), bytes.Repeat([]byte{0x5a}, size)} {
			m, stat := Meta{Czxid: -1}, make([]byte, digestStatSize)
			copy(stat, bytes.Repeat([]byte{0xff}, 8))
			h.recompute(&m, path, data)
			if want := crc32.ChecksumIEEE(slices.Concat(path, data, stat)); m.crc != want {
				t.Fatalf("with %d bytes: got %#x, want %#x", len(data), m.crc, want)
			}
			h.restat(&m, func(m *Meta) { m.Owner = 7 })
			stat[digestStatSize-1] = 7
			if want := crc32.ChecksumIEEE(slices.Concat(path, data, stat)); m.crc != want {
				t.Fatalf("with %d bytes and a new Stat: got %#x, want %#x", len(data), m.crc, want)
			}
		}
	}
}
