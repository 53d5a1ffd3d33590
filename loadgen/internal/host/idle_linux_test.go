package host

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// A thread that ended would take with it the servers that it had started.
func TestIdleWorkKeepsItsThread(t *testing.T) {
	var threads []int
	for range 2 {
		err := AtIdlePriority(func() error {
			threads = append(threads, unix.Gettid())
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	attr, err := unix.SchedGetAttr(threads[0], 0)
	if err != nil || attr.Policy != unix.SCHED_IDLE || len(slices.Compact(threads)) != 1 {
		t.Errorf("threads %v; the first has %+v, %v", threads, attr, err)
	}
}
