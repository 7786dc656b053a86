package upstream

import (
	"math/rand/v2"
	"time"
)

// backoff starts at one second and doubles up to a limit, with ±20% jitter.
type backoff struct{ limit, last time.Duration }

func newBackoff(limit time.Duration) backoff { return backoff{limit: limit} }

func (b *backoff) reset() { b.last = 0 }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, time.Second), b.limit)
	return time.Duration(float64(b.last) * (0.8 + 0.4*rand.Float64()))
}
