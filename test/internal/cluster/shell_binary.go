//go:build linux

package cluster

import "testing"

// Binary returns the path of the rookery command, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := rookeryBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}
