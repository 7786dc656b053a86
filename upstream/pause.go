package upstream

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file is a call's timeout, its place in the gate and its turn. All are given up
// while the call waits for a client's answer, which may take a person minutes.

func (u *Upstream) newCall(ctx context.Context, request *relay.Request) *call {
	c := &call{u: u, request: request, deadline: time.Now().Add(u.server.Timeout)}
	c.progressToken = request.Message.Params.Get("_meta").Get("progressToken").Copy()
	c.ctx = &c.scope
	c.ctx.Init(ctx, nil, c)
	return c
}

// Watched starts the clock's timer, which a call that never waits for long does without.
func (c *call) Watched() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startTimer()
}

func (c *call) startTimer() {
	if c.timer == nil && !c.ended {
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { c.ctx.Cancel(errTimeout) })
	}
}

func (c *call) acquireSlot() error {
	if err := c.u.queue.acquire(c.ctx); err != nil {
		return transport.NotSent(err)
	}
	c.hasSlot = true
	return nil
}

func (c *call) end() {
	c.ctx.Cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.timer != nil {
		c.timer.Stop()
	}
	if c.hasSlot && c.pauses == 0 {
		c.u.queue.release()
	}
	c.hasSlot = false
}

// pause stops the clock until resume is called.
func (c *call) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.everPaused = true
	if c.pauses++; c.pauses == 1 && c.hasSlot {
		c.startTimer()
		c.timer.Stop()
		c.remaining = time.Until(c.deadline)
		c.u.queue.release()
	}
	// Where the operator has said one call at a time, that holds even now.
	if c.hasTurn && c.u.server.SupportsParallelToolCalls == nil {
		<-c.turn
		c.hasTurn = false
	}
	return func() {
		c.regainTurn()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pauses--; c.pauses == 0 && c.hasSlot {
			c.deadline = time.Now().Add(c.remaining)
			c.timer.Reset(c.remaining)
			c.u.queue.forceAcquire()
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

// turnWait bounds an answered call's wait for its turn: the call that has it may be waiting for this one.
const turnWait = 2 * time.Second

// holdTurn records a turn that was just taken, or with nil gives it back.
func (c *call) holdTurn(turn chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasTurn {
		<-c.turn
	}
	c.turn, c.hasTurn = turn, turn != nil
}

func (c *call) regainTurn() {
	c.mu.Lock()
	turn, needed := c.turn, c.turn != nil && !c.hasTurn && c.pauses == 1
	c.mu.Unlock()
	if !needed {
		return
	}
	select {
	case turn <- struct{}{}:
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.turn != turn || c.hasTurn {
			<-turn
		} else {
			c.hasTurn = true
		}
	case <-c.ctx.Done():
	case <-time.After(turnWait):
	}
}
