package upstream

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file holds a call's timeout, its slot in the queue and its turn on the session. A call
// gives up all three while it is paused for a client's answer, which may take a person minutes.

func (u *Upstream) newCall(ctx context.Context, request *relay.Request, permit permit) *call {
	c := &call{u: u, request: request, permit: permit, deadline: time.Now().Add(u.server.Timeout)}
	c.progressToken = request.Message.Params.Get("_meta").Get("progressToken").Copy()
	c.ctx = &c.scope
	c.ctx.Init(ctx, nil, c)
	return c
}

// Watched is called by the task.Scope when something first waits on it. The
// timeout's timer starts only then, so a quick call needs no timer.
func (c *call) Watched() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startTimerLocked()
}

func (c *call) startTimerLocked() {
	if c.timer == nil && !c.ended {
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { c.ctx.Cancel(errTimeout) })
	}
}

func (c *call) acquireSlot() error {
	if err := c.u.queue.acquire(c.ctx, c.permit.caller, c); err != nil {
		return transport.NotSent(err)
	}
	c.hasSlot = true
	return nil
}

// Check implements share.Checker. A call that is withdrawn from a queue ends as one that BeforeSend has refused.
func (c *call) Check() error {
	if c.request.WhileQueued != nil {
		c.beforeSendErr = c.request.WhileQueued.Check()
	}
	return c.beforeSendErr
}

func (c *call) end() {
	c.ctx.Cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.hasSlot && c.pauses == 0 {
		c.u.queue.release(c.permit.caller)
	}
	c.hasSlot = false
}

// pause stops the timeout, and frees the call's slot and turn, until resume is called.
func (c *call) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.everPaused = true
	c.pauses++
	if c.pauses == 1 && c.hasSlot {
		c.startTimerLocked()
		c.timer.Stop()
		c.remaining = time.Until(c.deadline)
		c.u.queue.release(c.permit.caller)
	}
	// With supports_parallel_tool_calls set to false, even a paused call keeps its turn.
	if c.hasTurn && c.u.server.SupportsParallelToolCalls == nil {
		c.turn.release(c.permit.caller)
		c.hasTurn = false
	}
	return func() {
		c.regainTurn()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pauses--
		if c.pauses == 0 && c.hasSlot {
			c.deadline = time.Now().Add(c.remaining)
			c.timer.Reset(c.remaining)
			c.u.queue.forceAcquire(c.permit.caller)
		}
	}
}

func (c *call) isPaused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses > 0
}

func (c *call) wasPaused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.everPaused
}

// turnWait bounds a resumed call's wait for its turn: the turn's holder may be waiting for the resumed call.
const turnWait = 2 * time.Second

// holdTurn records a turn that was just taken, or with nil gives it back.
func (c *call) holdTurn(turn *turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasTurn {
		c.turn.release(c.permit.caller)
	}
	c.turn = turn
	c.hasTurn = turn != nil
}

func (c *call) regainTurn() {
	c.mu.Lock()
	turn := c.turn
	needed := c.turn != nil && !c.hasTurn && c.pauses == 1
	c.mu.Unlock()
	if !needed || !turn.take(c.ctx, c.permit.caller, turnWait) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn != turn || c.hasTurn {
		turn.release(c.permit.caller)
	} else {
		c.hasTurn = true
	}
}
