package http1

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// alwaysFresh is the idle time for which a connection is always reused, so that nothing a server says or
	// does turns pooling off under load. A close before twice that time is not taken for a timeout.
	alwaysFresh = 50 * time.Millisecond
	// suspicionLife is how long a close is heeded that has been neither repeated nor disproved.
	suspicionLife = 10 * time.Minute
)

// KeepAlive decides for how long idle connections to one server are used. A request that is sent just as the
// server closes its connection has an unknown outcome, so the client must stop using the connection first.
//
// A connection is closed after Max, or shortly before the timeout in its Keep-Alive header. When the server is
// seen to close a connection sooner, connections near that age are no longer used, but are left open: what becomes
// of them shows whether the close was a timeout, or an event such as a restart.
type KeepAlive struct {
	Max time.Duration

	mu sync.Mutex
	// suspected is an idle time at which the server closed a connection, and confirmed one at which
	// it has done so on two occasions. Zero is none.
	suspected, confirmed time.Duration
	suspectedAt          time.Time
}

// DefaultIdleTimeout is for a server of which only the scheme is known. Node and uvicorn wait 5 s,
// and the load balancers that usually terminate TLS wait 60 s.
func DefaultIdleTimeout(scheme string) time.Duration {
	if scheme == "https" {
		return 50 * time.Second
	}
	return 4 * time.Second
}

// shortlyBefore leaves room before a server's timeout, for a round trip and for a timer that is not exact.
func shortlyBefore(timeout time.Duration) time.Duration {
	margin := max(timeout/4, min(timeout/2, time.Second))
	return max(timeout-margin, alwaysFresh)
}

// keepFor returns how long to keep a connection after a response with this header.
func (k *KeepAlive) keepFor(header http.Header) time.Duration {
	keep := k.Max
	for _, value := range header["Keep-Alive"] {
		for parameter := range strings.SplitSeq(value, ",") {
			name, number, _ := strings.Cut(parameter, "=")
			if !strings.EqualFold(strings.TrimSpace(name), "timeout") {
				continue
			}
			if seconds, err := strconv.ParseUint(strings.Trim(number, " \t\""), 10, 31); err == nil {
				keep = min(keep, shortlyBefore(time.Duration(seconds)*time.Second))
			}
		}
	}
	return keep
}

// trusts reports whether a connection that has been idle this long is safe from the closes seen so far.
func (k *KeepAlive) trusts(idle time.Duration) bool {
	if idle < alwaysFresh {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expireLocked()
	return (k.suspected == 0 || idle < shortlyBefore(k.suspected)) &&
		(k.confirmed == 0 || idle < shortlyBefore(k.confirmed))
}

// sawClose records that the server closed a connection that had been idle this long.
func (k *KeepAlive) sawClose(idle time.Duration) {
	if idle < 2*alwaysFresh {
		return
	}
	k.sawOpen(idle)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expireLocked()
	switch {
	case k.confirmed != 0 && !isWellPast(k.confirmed, idle):
		k.confirmed = min(k.confirmed, idle)
	case k.suspected == 0 || isWellPast(k.suspected, idle):
		k.suspected = idle
		k.suspectedAt = time.Now()
	case time.Since(k.suspectedAt) > idle: // this connection was in use after the first close
		k.confirmed = min(k.suspected, idle)
		k.suspected = 0
	}
}

// sawOpen records that a connection was still open after being idle this long, which disproves any shorter timeout.
func (k *KeepAlive) sawOpen(idle time.Duration) {
	if idle < alwaysFresh {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if isWellPast(idle, k.suspected) {
		k.suspected = 0
	}
	if isWellPast(idle, k.confirmed) {
		k.confirmed = 0
	}
}

func (k *KeepAlive) expireLocked() {
	if k.suspected != 0 && time.Since(k.suspectedAt) > suspicionLife {
		k.suspected = 0
	}
}

// isWellPast reports whether a is longer than b by more than two measurements of one timeout would differ.
func isWellPast(a, b time.Duration) bool { return a > b+b/4+sweepInterval }
