//go:build !unix

package descriptors

import "math"

// Limit returns how many descriptors the process may hold. This system sets no limit.
func Limit() int { return math.MaxInt32 }
