package http1

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// unusedLife is how long a connection is trusted that was dialled and then not needed. Servers have
// another timeout for a first request, so such a connection also shows nothing about their keep-alive.
const unusedLife = time.Second

// pooledConn is a TCP connection in net/http's pool. That pool has one fixed timeout and does not say
// why a connection ended, so pooledConn applies a KeepAlive from underneath.
type pooledConn struct {
	net.Conn
	keepAlive *KeepAlive

	mu sync.Mutex
	// requests counts those under way. HTTP/2 has several.
	requests  int
	idleSince time.Time
	// keep is how long the connection may be idle before expiry closes it.
	keep   time.Duration
	expiry *time.Timer
	// heardAt is when a read last returned while the connection was idle.
	heardAt time.Time
	// used is set once a response has come. retired is set if acquire or expire closed the connection.
	used, retired, closed bool
}

// acquire counts a request, and returns for how long the connection had been idle. If a connection that comes
// from the pool is not fit for use, it is closed by the time acquire returns, so no byte of the request can be sent.
func (c *pooledConn) acquire(fromPool bool) (idle time.Duration, fit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired || (fromPool && c.closed) {
		return 0, false
	}
	if fromPool && c.requests == 0 {
		idle = time.Since(c.idleSince)
		c.reportOpenLocked(idle)
		if idle >= c.keep || !c.keepAlive.trusts(idle) {
			c.retireLocked()
			return idle, false
		}
	}
	c.requests++
	c.heardAt = time.Time{}
	return idle, true
}

// heed takes note of a response's Keep-Alive header.
func (c *pooledConn) heed(header http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used = true
	c.keep = c.keepAlive.keepFor(header)
}

func (c *pooledConn) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests--
	if c.requests > 0 || c.closed {
		return
	}
	c.idleSince = time.Now()
	if c.expiry == nil {
		c.expiry = time.AfterFunc(c.keep, c.expire)
	} else {
		c.expiry.Reset(c.keep)
	}
}

func (c *pooledConn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if idle := time.Since(c.idleSince); c.requests == 0 && !c.closed && idle >= c.keep {
		c.reportOpenLocked(idle)
		c.retireLocked()
	}
}

func (c *pooledConn) reportOpenLocked(idle time.Duration) {
	if c.used {
		c.keepAlive.sawOpen(idle)
	}
}

func (c *pooledConn) retireLocked() {
	c.retired = true
	_ = c.closeLocked()
}

func (c *pooledConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests == 0 {
		c.heardAt = time.Now()
	}
	return n, err
}

// Close is called by net/http. If the server has just been heard on an idle connection, then the server
// ended it: with a FIN, a TLS alert, a GOAWAY or a 408.
func (c *pooledConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used && !c.closed && time.Since(c.heardAt) < time.Second {
		c.keepAlive.sawClose(c.heardAt.Sub(c.idleSince))
	}
	return c.closeLocked()
}

func (c *pooledConn) closeLocked() error {
	c.closed = true
	if c.expiry != nil {
		c.expiry.Stop()
	}
	return c.Conn.Close()
}
