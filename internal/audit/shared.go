package audit

import (
	"bytes"
	"slices"
)

// This file keeps the replicas' recent lines in their store, since a pod's disk goes with it.

const (
	// Decisions and approved calls have a log of their own, so that plain calls cannot push them out.
	decisionsLog, keptDecisions = "decisions", 100_000
	linesLog, keptLines         = "lines", 20_000
	// maxShared is the most that one flush adds. Under such load the store has only the last seconds anyway.
	maxShared = 1000
)

func (t *Trail) share(text []byte) {
	if t.shared == nil || len(text) == 0 {
		return
	}
	all := slices.Collect(bytes.Lines(text))
	var lines []string
	for _, line := range all[max(0, len(all)-maxShared):] {
		lines = append(lines, string(line))
	}
	_ = t.shared.Push(linesLog, lines, keptLines) // they are in the file, and the store's failures are counted
}

func (t *Trail) findShared(q Query) (all []Line, _ error) {
	seen := map[string]bool{}
	for _, log := range []string{decisionsLog, linesLog} {
		var found []Line
		collect := q.collector(&found)
		err := t.shared.Recent(log, func(line string) bool {
			again := seen[line]
			seen[line] = true
			return again || collect([]byte(line))
		})
		all = append(all, found...)
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(all, func(a, b Line) int { return b.Time.Compare(a.Time) })
	return all[:min(len(all), q.Limit)], nil
}
