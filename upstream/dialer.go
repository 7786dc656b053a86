package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/child"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/osv"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// The transports, as the config and the stored catalog spell them.
const (
	transportStdio = "stdio"
	transportHTTP  = "http"
	transportSSE   = "sse"
)

// isAlwaysStateless reports whether a stored handshake rules out a session. It stands in for
// Conn.EndHandshake until there is a connection, and false is the safe answer for any transport.
func isAlwaysStateless(offer relay.Offer) bool {
	return offer.Transport == transportHTTP && offer.Modern()
}

// dialer makes connections. Tests on fake time supply one that needs no network.
type dialer interface {
	dial(kind string, owner func() relay.Client) (transport.Conn, error)
	// checkMalware says why the upstream must not be started, if it must not.
	checkMalware(ctx context.Context) error
	// diagnose returns a better explanation for a failed handshake, if it finds one.
	diagnose(ctx context.Context) error
	// reset drops idle TCP connections, and makes the next dial read the certificates again.
	reset()
}

// defaultDialer is the dialer for real children and URLs.
type defaultDialer struct {
	u       *Upstream
	malware *osv.Checker

	mu       sync.Mutex
	endpoint *transport.Endpoint
}

func newDefaultDialer(u *Upstream) *defaultDialer {
	c := &defaultDialer{u: u}
	if u.setup.MalwareCheck != "" {
		c.malware = osv.New(u.setup.MalwareCheck, u.server.Command, u.server.Args)
	}
	return c
}

// dial is the one place that maps a transport's name to its Conn.
func (c *defaultDialer) dial(kind string, owner func() relay.Client) (transport.Conn, error) {
	switch kind {
	case transportStdio:
		return transport.NewStdio(c.spawn, c.u.limits, c.u.output.logSkipped), nil
	default:
		return c.dialURL(kind, owner)
	}
}

func (c *defaultDialer) dialURL(kind string, owner func() relay.Client) (transport.Conn, error) {
	endpoint, err := c.currentEndpoint()
	if err != nil {
		return nil, err
	}
	if kind == transportSSE {
		return transport.NewSSE(endpoint, owner, c.u.output.logSkipped), nil
	}
	return transport.NewStreamable(endpoint, owner), nil
}

func (c *defaultDialer) checkMalware(ctx context.Context) error {
	if c.malware == nil {
		return nil
	}
	err := c.malware.Check(ctx)
	if errors.Is(err, osv.ErrMalware) {
		return transport.Permanent(fmt.Errorf("not started: %w", err))
	}
	if err != nil {
		c.u.log.Warn("starting without a malware check", "cause", c.u.errorText(err))
	}
	return nil
}

func (c *defaultDialer) spawn(ctx context.Context) (transport.Process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	process, err := child.Start(c.u.server, c.u.output.logStderr)
	switch {
	case errors.Is(err, child.ErrCannotRun):
		return nil, transport.Permanent(err)
	case err != nil:
		return nil, err
	}
	return process, nil
}

func (c *defaultDialer) currentEndpoint() (_ *transport.Endpoint, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endpoint == nil {
		c.endpoint, err = transport.NewEndpoint(c.u.server, c.u.limits, c.u.setup.Credentials)
	}
	return c.endpoint, err
}

func (c *defaultDialer) diagnose(ctx context.Context) error {
	endpoint, err := c.currentEndpoint()
	if err != nil {
		return err
	}
	return endpoint.Diagnose(ctx)
}

func (c *defaultDialer) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endpoint != nil {
		// Sessions that are still open go on using it, and it drops its idle connections by itself.
		c.endpoint.Close()
		c.endpoint = nil
	}
}
