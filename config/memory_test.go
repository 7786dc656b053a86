package config

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestTheDefaultOfBufferedBytesFollowsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	if limits := load(t, "{}").Limits; limits.BufferedBytes <= limits.ResponseBytes+1<<20 {
		t.Errorf("with no limit, %d bytes cannot hold the largest reply from another replica", limits.BufferedBytes)
	}
	equal(t, "beside a raised limit", load(t, "limits: {response_bytes: 200MiB}").Limits.BufferedBytes, 204<<20)
	debug.SetMemoryLimit(1 << 30)
	equal(t, "under 1 GiB", load(t, "{}").Limits.BufferedBytes, 256<<20)
	equal(t, "when it is set", load(t, "limits: {buffered_bytes: 1MiB}").Limits.BufferedBytes, 1<<20)
}
