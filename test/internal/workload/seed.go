//go:build linux

package workload

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

// Seed returns and logs the seed of a random test: 1, or ROOKERY_TEST_SEED.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ROOKERY_TEST_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("ROOKERY_TEST_SEED: %v", err)
	}
	t.Logf("ROOKERY_TEST_SEED=%d", seed)
	return seed
}
