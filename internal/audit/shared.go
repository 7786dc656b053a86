package audit

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// This file keeps the replicas' recent lines in their store, since a pod's disk goes with it.

const (
	// Decisions and approved calls have a log of their own, so that plain calls cannot push them out.
	decisionsLog, keptDecisions = "decisions", 100_000
	linesLog, keptLines         = "lines", 20_000
	// maxShared is the most that one flush adds. Under such load the store has only the last seconds anyway.
	maxShared = 1000
	// maxSharedQueued bounds the lines that wait for a store that is slow.
	maxSharedQueued = 4 << 20
)

// sharedLines writes to the store's log of lines.
type sharedLines struct{ db *store.Redis }

func (s sharedLines) Write(text []byte) (int, error) {
	lines := slices.Collect(strings.Lines(string(newestLines(text, maxShared))))
	_ = s.db.Push(linesLog, lines, keptLines) // they are in the file, and the store's failures are counted
	return len(text), nil
}

// newestLines returns the last so many of whole lines.
func newestLines(text []byte, count int) []byte {
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}

func (t *Trail) awaitShared(ctx context.Context) {
	if t.toShared != nil {
		t.toShared.Flush(ctx, copyWait)
	}
}

func (t *Trail) findShared(ctx context.Context, q Query) (all []Line, _ error) {
	t.awaitShared(ctx)
	seen := map[string]bool{}
	for _, log := range []string{decisionsLog, linesLog} {
		var found []Line
		collect := q.collector(&found)
		err := t.shared.Recent(log, func(line string) bool {
			again := seen[line]
			seen[line] = true
			return ctx.Err() == nil && (again || collect([]byte(line)))
		})
		all = append(all, found...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(all, func(a, b Line) int { return b.Time.Compare(a.Time) })
	return all[:min(len(all), q.Limit)], nil
}
