package audit

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"
)

func TestSinceDecodesOnlyWhatCouldMatchAndEndsWithItsContext(t *testing.T) {
	trail := open(t, t.TempDir(), 1<<30)
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const lines, step = 5000, 100 * time.Millisecond
	for i := range lines {
		trail.Add(&Line{Time: start.Add(time.Duration(i) * step), Event: Call, Subject: "u" + strconv.Itoa(i), Tool: "t"})
		if i == 4500 { // a long call's line is written after those of later ones
			trail.Add(&Line{Time: start.Add(3990 * step), Event: Call})
		}
	}
	since := start.Add(4005 * step).In(time.FixedZone("", 7200))
	if found, err := trail.Find(t.Context(), Query{Since: since, Limit: lines}); len(found) != lines-4005 || err != nil {
		t.Errorf("%d lines: %v", len(found), err)
	}
	for _, q := range []Query{{Subject: "u7"}, {Server: "none"}, {Tool: "none"}, {Event: Login}} {
		q.Since, q.Limit = start, lines
		if allocations := testing.AllocsPerRun(1, func() { _, _ = trail.Find(t.Context(), q) }); allocations > lines/10 {
			t.Errorf("%+v took %v allocations", q, allocations)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := trail.Find(ctx, Query{Limit: lines}); !errors.Is(err, context.Canceled) {
		t.Errorf("for a client that has left: %v", err)
	}
}
