package client

import (
	"slices"
	"testing"
)

func TestContendersStayInOrderAcrossTheWrap(t *testing.T) {
	want := []string{
		"z-lock-0000000005", "y__lock__1000000000", "x-lock-2147483647",
		"w-lock--2147483648", "v__lock__-2147483647", "u-lock--1000000000", "t-lock--999999999", "s-lock--000000003",
	}
	names := append(slices.Sorted(slices.Values(want)), "leases", "lock-123")
	if got := sortBySequence(names); !slices.Equal(got, want) {
		t.Errorf("the line is %q, want %q", got, want)
	}
}
