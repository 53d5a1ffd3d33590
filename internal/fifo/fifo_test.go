package fifo

import (
	"testing"
)

func TestItemsLeaveInOrderAndTheirMemoryIsReused(t *testing.T) {
	for _, backlog := range []int{0, 1, 2, 7, 8, 9, 100} {
		var q Queue[int]
		popped := 0
		pop := func() {
			popped++
			if q.Empty() || q.First() != popped || q.Pop() != popped {
				t.Fatalf("with a backlog of %d, item %d is not the next", backlog, popped)
			}
		}
		for pushed := 1; pushed <= 10_000; pushed++ {
			q.Push(pushed)
			if pushed > backlog {
				pop()
			}
		}
		for range backlog {
			pop()
		}
		if !q.Empty() || cap(q.items) > 8*(backlog+1) {
			t.Errorf("with a backlog of %d, Empty is %t and there is room for %d items", backlog, q.Empty(), cap(q.items))
		}
		for _, item := range q.items[:cap(q.items)] {
			if item != 0 {
				t.Fatalf("with a backlog of %d, item %d is kept from the collector", backlog, item)
			}
		}
	}
}
