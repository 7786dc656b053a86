package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// maxTimeSkew is how far from the order of their times lines may be written.
	maxTimeSkew = time.Minute
	// blockSize is how much of a file is read at a time. No line of the trail's is so long.
	blockSize = 256 << 10
	// lineStart is how appendTo begins a line, and secondLayout the part of the time that sorts as text.
	lineStart    = `{"v":1,"time":"`
	secondLayout = "2006-01-02T15:04:05"
)

// Find returns the newest lines that a query picks, the newest first. It gives up when ctx ends.
func (t *Trail) Find(ctx context.Context, q Query) (found []Line, err error) {
	_ = t.flush(nil) // what is on disk can be read all the same
	if t.shared != nil {
		return t.findShared(ctx, q)
	}
	t.writeMu.Lock()
	files := t.file.openAll()
	t.writeMu.Unlock()
	more := true
	for _, f := range files {
		if more {
			more, err = backwards(ctx, f, q.collector(&found))
		}
		_ = f.Close()
	}
	return found, err
}

// collector takes lines, the newest first, for as long as more could be picked.
// Decoding is slow, so it is kept for the lines whose text could match.
func (q Query) collector(found *[]Line) func(text []byte) bool {
	var wanted [][]byte
	for _, value := range []string{q.Subject, q.Tool, q.Server, q.Event, q.Source} {
		if value != "" {
			wanted = append(wanted, wire.String(value))
		}
	}
	since := q.Since.UTC().Format(secondLayout)
	horizon := q.Since.Add(-maxTimeSkew)
	horizonSecond := horizon.UTC().Format(secondLayout)
	return func(text []byte) bool {
		if second := secondOf(text); second != nil && string(second) < since {
			return string(second) >= horizonSecond
		}
		for _, value := range wanted {
			if !bytes.Contains(text, value) {
				return true
			}
		}
		var l Line
		if json.Unmarshal(text, &l) != nil {
			return true
		}
		if q.matches(l) {
			*found = append(*found, l)
		}
		return len(*found) < q.Limit && !l.Time.Before(horizon)
	}
}

// secondOf returns a line's time in UTC, to the second, or nil if the line is not as appendTo writes it.
func secondOf(text []byte) []byte {
	rest, ok := bytes.CutPrefix(text, []byte(lineStart))
	end := bytes.IndexByte(rest, '"')
	if !ok || end <= len(secondLayout) || rest[end-1] != 'Z' {
		return nil
	}
	return rest[:len(secondLayout)]
}

// backwards yields a file's lines from the last to the first, and reports whether yield wants more.
func backwards(ctx context.Context, f *os.File, yield func([]byte) bool) (bool, error) {
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return false, err
	}
	// Each block is read into the first half, up against the rest of its last line in the second.
	buffer := make([]byte, 2*blockSize)
	var rest []byte
	for ; end > 0; end -= min(end, blockSize) {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		size := min(end, blockSize)
		kept := copy(buffer[blockSize:], rest)
		rest = buffer[blockSize-size : blockSize+kept]
		if _, err := f.ReadAt(rest[:size], end-size); err != nil {
			return false, err
		}
		for at := bytes.LastIndexByte(rest, '\n'); at >= 0; at = bytes.LastIndexByte(rest, '\n') {
			if !yield(rest[at+1:]) {
				return false, nil
			}
			rest = rest[:at]
		}
	}
	return yield(rest), nil
}
