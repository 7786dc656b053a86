// Package spool writes lines to an output that may stall, such as a pipe, without
// making the writer wait. It does not know what the lines say.
package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/task"
)

// stallTime is how long the output may take over one piece before it counts as stalled.
const stallTime = time.Second

// ErrStalled means that the output is taking nothing.
var ErrStalled = errors.New("nothing is reading it")

// Options are a Writer's settings.
type Options struct {
	// Limit is how many bytes may wait. A write that finds so many is dropped.
	Limit int
	// Piece, unless 0, is about the most bytes to pass on at a time, so that a slow output is told from a stalled one.
	Piece int
	// Gap, unless nil, returns a line that stands for lines that were dropped.
	Gap func(lines int) []byte
}

// Writer queues whole lines for an output. It has a goroutine only while lines wait. Nothing
// can interrupt a write to a standard stream, so one that is stalled for good outlives its owner.
type Writer struct {
	out     io.Writer
	options Options

	mu     sync.Mutex
	queued []byte
	// idle is nil unless the goroutine runs, and is closed when it ends.
	idle chan struct{}
	// busySince is when the output was given the piece that it has now.
	busySince time.Time
	// err is that of the last piece.
	err error
	// gap counts the dropped lines that no Gap line stands for yet.
	gap     int
	dropped int64
}

// New returns a Writer. Call Flush before the process exits.
func New(out io.Writer, options Options) *Writer { return &Writer{out: out, options: options} }

// Write queues whole lines, or drops them. It neither waits nor fails.
func (w *Writer) Write(lines []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queued) >= w.options.Limit {
		w.drop(lines)
		return len(lines), nil
	}
	if w.err == nil {
		w.queueGap()
	}
	w.queued = append(w.queued, lines...)
	if w.idle == nil {
		w.idle = make(chan struct{})
		w.busySince = time.Now()
		go w.drain()
	}
	return len(lines), nil
}

// drop is called with mu held.
func (w *Writer) drop(lines []byte) {
	count := bytes.Count(lines, []byte("\n"))
	w.gap += count
	w.dropped += int64(count)
}

// queueGap is called with mu held.
func (w *Writer) queueGap() {
	if w.gap > 0 && w.options.Gap != nil {
		w.queued = append(w.queued, w.options.Gap(w.gap)...)
	}
	w.gap = 0
}

func (w *Writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) > 0 {
		piece := w.takePiece()
		w.busySince = time.Now()
		w.mu.Unlock()
		n, err := w.out.Write(piece)
		w.mu.Lock()
		w.err = err
		if err != nil {
			w.drop(piece[n:])
		} else if len(w.queued) == 0 {
			w.queueGap()
		}
	}
	w.queued = nil
	close(w.idle)
	w.idle = nil
}

// takePiece removes whole lines from the front of the queue. Call it with mu held.
func (w *Writer) takePiece() []byte {
	size := len(w.queued)
	if least := w.options.Piece; least > 0 && least < size {
		if end := bytes.IndexByte(w.queued[least:], '\n'); end >= 0 {
			size = least + end + 1
		}
	}
	piece := w.queued[:size]
	w.queued = w.queued[size:]
	return piece
}

// Err says why lines are not getting through, or is nil.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.idle != nil && (time.Since(w.busySince) > stallTime || len(w.queued) >= w.options.Limit) {
		return ErrStalled
	}
	return w.err
}

// Dropped counts the lines that found no room, or that the output refused.
func (w *Writer) Dropped() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dropped
}

// Flush waits until no line waits, for at most limit, and reports whether none does.
func (w *Writer) Flush(ctx context.Context, limit time.Duration) bool {
	w.mu.Lock()
	idle := w.idle
	w.mu.Unlock()
	return idle == nil || task.Await(ctx, idle, limit)
}
