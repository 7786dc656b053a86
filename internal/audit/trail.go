package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	flushInterval = 200 * time.Millisecond
	// maxQueued bounds the lines that wait while the disk is failing or slow.
	maxQueued = 32 << 20
	// maxTimeSkew is how far from the order of their times lines may be written.
	maxTimeSkew = time.Minute
)

// Trail is the audit trail of one gateway.
type Trail struct {
	log  *slog.Logger
	echo io.Writer // may be nil
	// shared is nil unless there are replicas.
	shared *store.Redis
	tasks  *task.Group
	// Dropped counts the lines that were lost, and Failures the writes that failed.
	Dropped, Failures atomic.Int64

	mu     sync.Mutex
	queued []byte
	gap    int

	// writeMu guards the rest, and is taken before mu.
	writeMu sync.Mutex
	file    file
	spare   []byte
	failing bool
}

// Open opens the trail. Close must be called.
func Open(settings config.Audit, dataDir string, shared *store.Redis, log *slog.Logger) (*Trail, error) {
	t := &Trail{
		log:    log,
		shared: shared,
		tasks:  task.NewGroup(),
		file:   file{path: settings.Path, maxSize: int64(settings.MaxSize), keep: settings.Keep},
	}
	if settings.Path == "-" {
		t.echo = os.Stdout
		t.file.path = ""
	}
	t.file.path = cmp.Or(t.file.path, filepath.Join(dataDir, "audit.jsonl"))
	if err := t.file.open(); err != nil {
		return nil, fmt.Errorf("cannot write the audit trail: %w; set audit.path to a file that can be written", err)
	}
	t.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, flushInterval) {
			_ = t.flush(nil) // flush logs its own failures
		}
	})
	return t, nil
}

// Add queues a line, and never waits for the disk.
func (t *Trail) Add(l *Line) {
	if l.Time.IsZero() {
		l.Time = time.Now()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queued) >= maxQueued {
		t.gap++
		t.Dropped.Add(1)
		return
	}
	t.queued = l.appendTo(t.queued)
}

// Commit returns once a line is in the shared store, if there is one, and on disk. If it fails, the line is not tried again.
func (t *Trail) Commit(l *Line) error {
	l.Time = time.Now()
	text := l.appendTo(nil)
	if t.shared != nil {
		if err := t.shared.Push(decisionsLog, []string{string(text)}, keptDecisions); err != nil {
			return err
		}
	}
	return t.flush(text)
}

// flush writes what is queued, and then syncs with last if there is one.
func (t *Trail) flush(last []byte) error {
	t.writeMu.Lock()
	defer t.writeMu.Unlock()
	t.mu.Lock()
	lines := t.queued
	if t.gap > 0 && !t.failing {
		t.log.Error("audit lines were dropped, because they came faster than they could be written", "lines", t.gap)
		lines = (&Line{Time: time.Now(), Event: Gap, Count: t.gap}).appendTo(lines)
		t.gap = 0
	}
	t.queued = t.spare[:0]
	t.mu.Unlock()

	queued := len(lines)
	lines = append(lines, last...)
	t.spare = lines
	if cap(lines) > 1<<20 {
		t.spare = nil
	}
	if len(lines) == 0 {
		return nil
	}
	n, err := t.file.write(lines, last != nil)
	if t.echo != nil && n > 0 {
		_, unechoed := t.echo.Write(lines[:n])
		err = errors.Join(err, unechoed)
	}
	t.share(lines[:min(n, queued)])
	if n < queued {
		t.mu.Lock()
		t.queued = append(lines[n:queued], t.queued...)
		t.spare = nil
		t.mu.Unlock()
	}
	if err != nil {
		t.Failures.Add(1)
		if !t.failing {
			t.log.Error("cannot write the audit trail; approved calls are not sent, and other lines wait", "cause", err)
		}
	}
	t.failing = err != nil
	return err
}

// Find returns the newest lines that a query picks, the newest first.
func (t *Trail) Find(q Query) (found []Line, err error) {
	_ = t.flush(nil) // what is on disk can be read all the same
	if t.shared != nil {
		return t.findShared(q)
	}
	t.writeMu.Lock()
	files := t.file.openAll()
	t.writeMu.Unlock()
	more := true
	for _, f := range files {
		if more {
			more, err = backwards(f, q.collector(&found))
		}
		_ = f.Close()
	}
	return found, err
}

// collector takes lines, the newest first, for as long as more could be picked.
func (q Query) collector(found *[]Line) func(text []byte) bool {
	subject := wire.String(q.Subject)
	server := wire.String(q.Server)
	return func(text []byte) bool {
		// Decoding is slow, and most lines can be passed over without it.
		if q.Since.IsZero() &&
			((q.Subject != "" && !bytes.Contains(text, subject)) || (q.Server != "" && !bytes.Contains(text, server))) {
			return true
		}
		var l Line
		if json.Unmarshal(text, &l) != nil {
			return true
		}
		if q.matches(l) {
			*found = append(*found, l)
		}
		return len(*found) < q.Limit && !l.Time.Before(q.Since.Add(-maxTimeSkew))
	}
}

// Close writes what is queued.
func (t *Trail) Close() error {
	t.tasks.Stop(nil)
	// The second flush writes the Gap line for any lines that were dropped before the first.
	err := errors.Join(t.flush(nil), t.flush(nil))
	t.writeMu.Lock()
	defer t.writeMu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	err = errors.Join(err, t.file.close())
	if err != nil {
		return fmt.Errorf("%d lines of the audit trail could not be written: %w",
			bytes.Count(t.queued, []byte("\n"))+t.gap, err)
	}
	return nil
}
