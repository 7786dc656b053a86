package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file joins a new client to an old upstream. The upstream asks in the
// middle of a call; the client takes questions only as a call's result. So the
// call is held, live, until the client comes back with the answers.

// heldGrace lets the upstream hear that its question timed out before the call is cancelled.
const heldGrace = time.Second

var errAbandoned = errors.New("the client did not come back with its answers")

// heldCall is a call that runs on a goroutine of its own, so that it can outlive the client's request.
type heldCall struct {
	cancel context.CancelCauseFunc
	asked  task.Signal
	// done is closed once reply or err is set.
	done  chan struct{}
	reply relay.Reply
	err   error

	mu     sync.Mutex
	open   map[string]*heldQuestion
	serial int
	// The client's current request, if it has one open.
	out   *stream.Stream
	level mcp.LoggingLevel
	token []byte
}

type heldQuestion struct {
	question
	deadline time.Time
	answered chan clientAnswer
}

// mayBeAskedMidCall reports whether the call must be able to be held.
func (x *exchange) mayBeAskedMidCall(u *server) bool {
	if !x.modern || x.capabilities.Abilities&relay.Permitted(&u.cfg) == 0 {
		return false
	}
	lists, _ := u.Lists()
	method := mcp.MCPMethod(x.message.Method)
	return (lists == nil || !lists.Modern()) && (method == mcp.MethodToolsCall || method == mcp.MethodPromptsGet || method == mcp.MethodResourcesRead)
}

func (x *exchange) hold(p *peer, request *relay.Request) *heldCall {
	h := &heldCall{asked: task.NewSignal(), done: make(chan struct{}), open: map[string]*heldQuestion{}}
	h.attach(x)
	var ctx context.Context
	ctx, h.cancel = context.WithCancelCause(x.g.tasks.Context())
	p.held, request.Message = h, x.message.Clone()
	// The call can outlive x and its message.
	y := *x
	y.message, request.BeforeSend = request.Message, y.lastCheck
	uncharge := cmp.Or(x.outer, x.message).KeepCharge()

	g, u, counted := x.g, x.target.server, x.counted
	if counted {
		g.work.extend()
	}
	run := func(context.Context) {
		defer h.cancel(nil)
		func() {
			defer task.Recover(&h.err)
			h.reply, h.err = u.Do(ctx, request)
		}()
		uncharge()
		if close(h.done); counted {
			g.work.end()
		}
	}
	if !g.tasks.Go(run) {
		run(ctx) // which fails at once
	}
	return h
}

// attach sends the call's progress and logs to a client's request, or with nil to nobody.
func (h *heldCall) attach(x *exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.out, h.level, h.token = nil, "", nil; x != nil {
		h.out, h.level, h.token = x.out, x.logLevel, x.message.Params.Get("_meta").Get("progressToken").Copy()
	}
}

func (h *heldCall) listener() (*stream.Stream, mcp.LoggingLevel, []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.out, h.level, h.token
}

// ask waits for the client's answer to one question.
func (h *heldCall) ask(ctx context.Context, q question) ([]byte, error) {
	held := &heldQuestion{q, time.Now().Add(q.timeout), make(chan clientAnswer, 1)}
	h.mu.Lock()
	if h.open == nil {
		h.mu.Unlock()
		return nil, relay.ErrUnreachable
	}
	h.serial++
	key := "input-" + strconv.Itoa(h.serial)
	h.open[key] = held
	h.mu.Unlock()
	h.asked.Raise()
	select {
	case a := <-held.answered:
		return a.body, a.err
	case <-ctx.Done():
		h.answer(func(k string) *clientAnswer {
			if k == key {
				return new(clientAnswer)
			}
			return nil
		})
		return nil, context.Cause(ctx)
	}
}

// answer closes the open questions for which pick has an answer.
func (h *heldCall) answer(pick func(key string) *clientAnswer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, q := range h.open {
		if a := pick(key); a != nil {
			q.answered <- *a
			delete(h.open, key)
		}
	}
}

// finish takes no more questions. Those still open may find another call to travel on.
func (h *heldCall) finish() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.open {
		q.answered <- clientAnswer{err: relay.ErrUnreachable}
	}
	h.open = nil
}

func (h *heldCall) abandon(cause error) {
	h.cancel(cause)
	<-h.done
	h.finish()
	h.reply.Release()
}

// questions returns the open ones as a result's body, and how long they have.
func (h *heldCall) questions() (body wire.Value, patience time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	body = wire.Trusted([]byte("{}"))
	for key, q := range h.open {
		body.Object("inputRequests").Set(key, q.asInputRequest())
		patience = max(patience, time.Until(q.deadline))
	}
	return body, patience
}

// await waits until the call has finished, or has questions for the client.
func (x *exchange) await(h *heldCall) (relay.Reply, *answer, error) {
	for {
		select {
		case <-h.done:
			h.finish()
			return h.reply, nil, h.err
		case <-x.ctx.Done():
			h.abandon(errCancelled)
			return relay.Reply{}, nil, errCancelled
		case <-h.asked:
		}
		body, patience := h.questions()
		if patience <= 0 {
			continue
		}
		h.attach(nil)
		if id, parked := x.g.held.park(h, patience+heldGrace, x.cfg.Limits.HeldCalls); parked {
			return relay.Reply{}, x.inputRequired(body, requestState{Held: id, Replica: x.g.replicaID()}, patience), nil
		}
		h.attach(x)
		h.answer(func(string) *clientAnswer { return &clientAnswer{err: tooManyHeld()} })
	}
}

// reclaim takes back a held call, and gives it the client's answers. What is left unanswered is asked again.
func (x *exchange) reclaim(id string) (*heldCall, error) {
	h := x.g.held.take(id)
	if h == nil && x.resumed.Replica != x.g.replicaID() {
		return nil, fault.New(fault.OutcomeUnknown, "The gateway replica that held this call has gone, and the call with it. What the server did before its question stands. Make the call again from the start.")
	}
	if h == nil {
		return nil, badState(errors.New("it was already used, or its call has ended"))
	}
	h.attach(x)
	responses := x.message.Params.Get("inputResponses")
	h.answer(func(key string) *clientAnswer {
		if response := responses.Get(key); response.IsObject() {
			return &clientAnswer{body: response.Copy()}
		}
		return nil
	})
	h.asked.Raise()
	return h, nil
}

// heldCalls keeps calls between a client's rounds. Each round has a new id, which works once.
type heldCalls struct {
	mu     sync.Mutex
	parked map[string]parkedCall
}

type parkedCall struct {
	call   *heldCall
	expiry *time.Timer
}

func (hs *heldCalls) park(h *heldCall, patience time.Duration, limit int) (string, bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if len(hs.parked) >= limit {
		return "", false
	}
	if hs.parked == nil {
		hs.parked = map[string]parkedCall{}
	}
	id := rand.Text()
	hs.parked[id] = parkedCall{h, time.AfterFunc(patience, func() {
		if hs.take(id) != nil {
			h.abandon(errAbandoned)
		}
	})}
	return id, true
}

func (hs *heldCalls) take(id string) *heldCall {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	parked, ok := hs.parked[id]
	if ok {
		parked.expiry.Stop()
		delete(hs.parked, id)
	}
	return parked.call
}

func (hs *heldCalls) abandonAll() {
	hs.mu.Lock()
	all := hs.parked
	hs.parked = nil
	hs.mu.Unlock()
	for _, parked := range all {
		parked.expiry.Stop()
		parked.call.abandon(errShutdown)
	}
}
