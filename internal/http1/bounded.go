package http1

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// BodyTimeout is how long a client may take to send its body.
const BodyTimeout = time.Minute

// WriteDeadline is by when a client must have taken so many bytes.
func WriteDeadline(size int) time.Time {
	const slowestRate = 64 << 10 // bytes a second
	return time.Now().Add(30*time.Second + time.Duration(size/slowestRate)*time.Second)
}

// Bounded is a listener that has at most Limit connections open, and on which no write waits for ever.
type Bounded struct {
	*net.TCPListener
	Limit func() int
	// Refused is called for each connection past the limit.
	// It returns the JSON body of a 503, or nil to close with no response.
	Refused func() []byte

	open, refusing atomic.Int32
	// deadline replaces WriteDeadline in tests.
	deadline func(size int) time.Time
}

// Accept implements net.Listener.
func (l *Bounded) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if int(l.open.Load()) < l.Limit() {
			l.open.Add(1)
			return &boundedConn{TCPConn: conn, listener: l}, nil
		}
		const maxRefusing = 256
		if body := l.Refused(); body != nil && l.refusing.Load() < maxRefusing {
			l.refusing.Add(1)
			go l.refuse(conn, body)
		} else {
			_ = conn.Close()
		}
	}
}

// refuse speaks once the request has begun and then reads the rest: a client discards an early response, and a reset one.
func (l *Bounded) refuse(conn *net.TCPConn, body []byte) {
	defer l.refusing.Add(-1)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return
	}
	text, _ := appendHeader(appendStatus(nil, http.StatusServiceUnavailable), http.Header{
		"Connection": {"close"}, "Retry-After": {"1"}, "Content-Type": {"application/json"},
		"Content-Length": {strconv.Itoa(len(body))},
	})
	_, _ = conn.Write(append(append(text, "\r\n"...), body...))
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

type boundedConn struct {
	*net.TCPConn
	listener *Bounded
	// limited is set while its user has a write deadline of their own.
	limited, closed atomic.Bool
}

func (c *boundedConn) Write(p []byte) (int, error) {
	if c.limited.Load() {
		return c.TCPConn.Write(p)
	}
	deadline := WriteDeadline
	if c.listener.deadline != nil {
		deadline = c.listener.deadline
	}
	_ = c.TCPConn.SetWriteDeadline(deadline(len(p)))
	n, err := c.TCPConn.Write(p)
	if !c.limited.Load() {
		_ = c.TCPConn.SetWriteDeadline(time.Time{})
	}
	return n, err
}

func (c *boundedConn) SetDeadline(deadline time.Time) error {
	c.limited.Store(!deadline.IsZero())
	return c.TCPConn.SetDeadline(deadline)
}

func (c *boundedConn) SetWriteDeadline(deadline time.Time) error {
	c.limited.Store(!deadline.IsZero())
	return c.TCPConn.SetWriteDeadline(deadline)
}

func (c *boundedConn) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.listener.open.Add(-1)
	}
	return c.TCPConn.Close()
}
