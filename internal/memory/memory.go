// Package memory fits the process to its memory limit. It knows nothing of what the memory is used for.
package memory

import (
	"errors"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// NoLimit is the Limit of a process that has none.
const NoLimit = math.MaxInt64

const (
	// unlimitedBudget lets a reply of the default limits.response_bytes through, and keeps the peak under 256 MiB.
	unlimitedBudget = 84 << 20
	smallestBudget  = 8 << 20
	largestBudget   = 512 << 20
	// idleSize is about what the runtime counts against its limit in an idle gateway.
	idleSize = 20 << 20
)

// FollowCgroup sets the Go runtime's memory limit to nine tenths of the cgroup's, unless GOMEMLIMIT is set.
func FollowCgroup() error { return follow(memlimit.FromCgroup) }

func follow(cgroupLimit memlimit.Provider) error {
	_, err := memlimit.Set(memlimit.WithProvider(cgroupLimit))
	if errors.Is(err, memlimit.ErrNoCgroup) || errors.Is(err, memlimit.ErrCgroupsNotSupported) {
		return nil
	}
	return err
}

// Limit returns the Go runtime's memory limit in bytes.
func Limit() int64 { return debug.SetMemoryLimit(-1) }

// DefaultBudget returns the default of limits.buffered_bytes under a Limit. It is a quarter, which leaves
// room for streams, catalogs and children. A small limit gives more, up to what a peak of 2.5 budgets allows.
func DefaultBudget(limit int64) int64 {
	if limit == NoLimit {
		return unlimitedBudget
	}
	fits := (limit - idleSize) / 5 * 2
	budget := max(limit/4, min(fits, unlimitedBudget), smallestBudget)
	return min(budget, largestBudget)
}
