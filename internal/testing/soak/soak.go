// Package soak lets one test serve both `make test`, which must be quick, and
// `make soak`, which runs it at full size. The assertions are the same in both.
package soak

import "os"

// Size returns full if ROOKERY_TEST_SOAK is set, and otherwise quick.
func Size[T any](quick, full T) T {
	if os.Getenv("ROOKERY_TEST_SOAK") != "" {
		return full
	}
	return quick
}
