package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/outage"
	"github.com/mcpgateway/mcp-gateway/internal/spool"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

const (
	flushInterval = 200 * time.Millisecond
	// maxQueued bounds the lines that wait while the disk is failing or slow.
	maxQueued = 32 << 20
	// copyWait is how long Close and Find wait for a copy of the trail to catch up.
	copyWait = 2 * time.Second
)

// Trail is the audit trail of one gateway.
type Trail struct {
	log *slog.Logger
	// echo is nil unless stdout gets a copy of the file.
	echo *spool.Writer
	// shared, and toShared which writes to it, are nil unless there are replicas.
	shared   *store.Redis
	toShared *spool.Writer
	tasks    *task.Group
	// Dropped counts the lines that were lost, and Failures the writes that failed.
	Dropped, Failures atomic.Int64
	// These keep the log short.
	fileOutages, echoOutages outage.Tracker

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
		t.echo = newEcho(os.Stdout)
		t.file.path = ""
	}
	t.file.path = cmp.Or(t.file.path, filepath.Join(dataDir, "audit.jsonl"))
	if shared != nil {
		t.toShared = spool.New(sharedLines{shared}, spool.Options{Limit: maxSharedQueued})
	}
	switch err := t.file.open(); {
	case datadir.IsFull(err):
		t.noteWrite(err)
		_ = t.file.close()
	case err != nil:
		return nil, fmt.Errorf("cannot write the audit trail: %w; set audit.path to a file that can be written", err)
	}
	t.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, flushInterval) {
			_ = t.flush(nil) // flush logs its own failures
			t.checkEcho()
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
		_, _ = t.echo.Write(lines[:n])
	}
	if t.toShared != nil && min(n, queued) > 0 {
		_, _ = t.toShared.Write(newestLines(lines[:min(n, queued)], maxShared))
	}
	if n < queued {
		t.mu.Lock()
		t.queued = append(lines[n:queued], t.queued...)
		t.spare = nil
		t.mu.Unlock()
	}
	t.noteWrite(err)
	return err
}

// noteWrite counts and logs how a write of the file went. Call it with writeMu held.
func (t *Trail) noteWrite(err error) {
	t.failing = err != nil
	if err == nil {
		if t.fileOutages.Worked() {
			t.log.Info("the audit trail is written again", "file", t.file.path)
		}
		return
	}
	t.Failures.Add(1)
	if t.fileOutages.Failed("") {
		t.log.Error("cannot write the audit trail; approved calls are not sent, and other lines wait",
			"file", t.file.path, "cause", err)
	}
}

// Close writes what is queued.
func (t *Trail) Close() error {
	t.tasks.Stop(nil)
	// The second flush writes the Gap line for any lines that were dropped before the first.
	err := errors.Join(t.flush(nil), t.flush(nil))
	t.awaitShared(context.Background())
	t.awaitEcho()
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
