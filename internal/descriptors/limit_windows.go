package descriptors

import "math"

// Limit is as good as none on Windows.
func Limit() int { return math.MaxInt32 }
