package tree

import (
	"testing"
	"unsafe"
)

func TestAPlaceHoldsEveryOffsetAndLengthThatABlobCanHave(t *testing.T) {
	for _, want := range []struct{ offset, pathLen uint32 }{
		{0, 0}, {slabSize - leastSlot, leastSlot}, {slabSize / 2, slabSize / 2}, {0, slabSize}, {0, slabSize + 1}, {0, 1<<31 - 1},
	} {
		var n node
		ref := blobRef{slab: 7, offset: want.offset}
		n.setBlob(ref, want.pathLen)
		if n.blob() != ref || n.pathLen() != int(want.pathLen) {
			t.Errorf("stored %+v, and got %+v with a path of %d bytes", want, n.blob(), n.pathLen())
		}
	}
}

func TestAPageFillsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(page{}); size != 6144 {
		t.Errorf("a page has %d bytes, and the allocator rounds that up", size)
	}
}
