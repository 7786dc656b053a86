package upstream

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file is a call's timeout and its place in the gate. Both are given up
// while the call waits for a client's answer, which may take a person minutes.

func (u *Upstream) begin(ctx context.Context, request *relay.Request) *call {
	c := &call{u: u, request: request, deadline: time.Now().Add(u.server.Timeout)}
	c.token = request.Message.Params.Get("_meta").Get("progressToken").Copy()
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.timer = time.AfterFunc(u.server.Timeout, func() { c.cancel(errTimeout) })
	return c
}

func (c *call) enterGate() error {
	if err := c.u.gate.enter(c.ctx); err != nil {
		return transport.NotSent(err)
	}
	c.placed = true
	return nil
}

func (c *call) end() {
	// The request may be sent again in a later round, and needs its own token back for that.
	if c.token != nil {
		c.request.Message.Params.Get("_meta").Get("progressToken").Replace(c.token)
	}
	c.cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer.Stop(); c.placed && c.asking == 0 {
		c.u.gate.leave()
	}
	c.placed = false
}

// pause stops the clock until resume is called. It does nothing on nil.
func (c *call) pause() (resume func()) {
	if c == nil {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked = true
	if c.asking++; c.asking == 1 && c.placed {
		c.timer.Stop()
		c.left = time.Until(c.deadline)
		c.u.gate.leave()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.asking--; c.asking == 0 && c.placed {
			c.deadline = time.Now().Add(c.left)
			c.timer.Reset(c.left)
			c.u.gate.reenter()
		}
	}
}

func (c *call) waiting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asking > 0
}

func (c *call) wasAsked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asked
}
