package transport

import (
	"fmt"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file has the reader of a shared stream wait for room. While it waits, no response behind it is read.

const (
	// maxSharedStall is how long one message may hold up other requests before it is skipped.
	maxSharedStall = 30 * time.Second
	// starvedFor is how long after a wait for room the reader may still be catching up.
	starvedFor = time.Second
)

// readerLimits are for reading the shared stream. A response's id can be its last member, so
// a message is charged to the stream itself while it is read, and to its caller afterwards.
func (m *mux) readerLimits() wire.Limits {
	return m.limits.PaidBy(wire.Payer{
		Caller:      fmt.Sprintf("stream %p", m),
		Context:     m.Context(),
		KeepWaiting: m.keepWaiting,
		Source:      m.goroutines, // a message that stalls half-way while others need its room ends the connection
	})
}

// keepWaiting reports whether the reader should go on with a wait for room that began at since.
func (m *mux) keepWaiting(since time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.starvedAt = time.Now()
	earlier := 0 // the requests that the message can be the response to
	for _, pending := range m.pending {
		if !pending.sentAt.After(since) {
			earlier++
		}
	}
	switch {
	case earlier == 0 && len(m.pending) > 0:
		return false
	case len(m.pending) == 1:
		return true // nobody else is held up, so the request's own timeout decides
	}
	return time.Since(since) < maxSharedStall
}

// isStarved reports whether the reader is waiting for room, or has just been.
func (m *mux) isStarved() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.starvedAt) < starvedFor
}
