package upstream

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

var errTimeout = errors.New("the call passed its timeout")

// call is one client request on its way through the upstream.
type call struct {
	u             *Upstream
	request       *relay.Request
	progressToken []byte // the client's progress token
	ctx           *task.Scope
	scope         task.Scope
	// isTrial is set if it decides for a half-open breaker.
	isTrial bool
	// beforeSendErr is what BeforeSend said.
	beforeSendErr error
	// mayHaveArrived is set once the upstream may have had the request.
	mayHaveArrived bool
	// sentOn is the session that the request was last given to.
	sentOn atomic.Pointer[session]

	// The clock, which stops while a client is being asked something.
	mu         sync.Mutex
	timer      *time.Timer
	deadline   time.Time
	remaining  time.Duration
	pauses     int
	ended      bool
	everPaused bool
	// turn is the session's while the call needs it, and hasTurn says whether it is held.
	turn    chan struct{}
	hasTurn bool
	hasSlot bool // it has a place in the gate, except while asking
}

// Do sends a request through the breaker, the queue and the pool, and returns
// the upstream's response. It fails with a *fault.Error, with ErrReplaced, or
// with the cause of ctx.
func (u *Upstream) Do(ctx context.Context, request *relay.Request) (relay.Reply, error) {
	key := u.pool.keyFor(request.Client)
	breaker, err := u.registerCall(key)
	if err != nil {
		return relay.Reply{}, err
	}
	defer u.calls.Done()

	done, probe, wait := breaker.allow()
	if done == nil {
		return relay.Reply{}, fault.New(fault.BreakerOpen, "The server %s keeps failing, so calls to it are paused. Nothing was sent. Do not retry for %s.",
			u.setup.Name, fault.Seconds(wait)).After(wait)
	}
	c := u.newCall(ctx, request)
	defer c.end()
	if probe {
		done = c.limitTrial(done)
	}

	var reply relay.Reply
	if err = c.acquireSlot(); err == nil {
		reply, err = c.send(key)
	}
	if _, panicked := errors.AsType[*task.Panic](err); panicked {
		done(errUncounted)
		return relay.Reply{}, err
	}
	if err == nil {
		done(nil)
		u.supervisor.provenHealthy.Store(true)
		if reply.Error.Exists() || reply.Result.Get("isError").IsTrue() {
			redactor := u.redactorFor(request.Client)
			redactor.JSON(reply.Error)
			redactor.JSON(reply.Result)
		}
		return reply, nil
	}
	if ctx.Err() != nil || c.beforeSendErr != nil {
		done(errUncounted)
		return relay.Reply{}, cmp.Or(c.beforeSendErr, context.Cause(ctx))
	}
	c.recordFailure(err, done)
	explained := u.clientError(err, request.ReadOnly)
	if failure, ok := errors.AsType[*fault.Error](explained); ok && !c.mayHaveArrived {
		unsent := *failure
		unsent.NotSent, explained = true, &unsent
	}
	return relay.Reply{}, explained
}

// registerCall counts a call as under way, unless the upstream cannot take any.
func (u *Upstream) registerCall(key poolKey) (*breaker, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closing {
		return nil, relay.ErrReplaced
	}
	if err := u.supervisor.refuseIfDownLocked(); err != nil {
		return nil, err
	}
	u.calls.Add(1)
	return u.pool.breakerForLocked(key), nil
}

// send is where a write is never sent twice. A request goes a second time only
// if it provably did not run, or if it is read-only and its connection broke.
func (c *call) send(key poolKey) (relay.Reply, error) {
	for resent := false; ; resent = true {
		m, err := c.u.pool.lease(c.ctx, key, c.request.Client, forCall)
		if err != nil {
			return relay.Reply{}, err
		}
		reply, err := c.sendOn(m.session)
		if _, panicked := errors.AsType[*task.Panic](err); err == nil || c.beforeSendErr != nil || panicked {
			c.u.pool.release(m, forCall)
			return reply, err
		}
		failure := transport.Details(err)
		c.mayHaveArrived = c.mayHaveArrived || !failure.NotRun || failure.Status != 0
		broke := failure.Reason == fault.Unavailable && failure.Status == 0 && c.ctx.Err() == nil
		if failure.Stale {
			c.u.pool.retire(m, err)
		}
		if failure.Stale || broke {
			c.u.pool.requestPing(m.session)
		}
		c.u.pool.release(m, forCall)
		repeatable := failure.NotRun || (c.request.ReadOnly && !c.request.Gated && !c.wasPaused())
		if resent || !repeatable || (!failure.Stale && !broke) {
			return relay.Reply{}, err
		}
	}
}

// sendOn returns a panic as an error, so that the session and the breaker's place are given back.
func (c *call) sendOn(s *session) (_ relay.Reply, err error) {
	defer task.Recover(&err)
	if c.needsTurn(s) {
		if !c.waitForTurn(s) {
			return relay.Reply{}, transport.NotSent(context.Cause(c.ctx))
		}
		c.holdTurn(s.turn)
		defer c.holdTurn(nil)
	}
	if c.vetoed() {
		return relay.Reply{}, c.beforeSendErr
	}
	private := c.u.server.Isolation != "shared" && !s.stateless
	if s.user.Load() != nil {
		s.user.Store(new(c.request.Client)) // its token may be newer
	}
	if !s.offer.Modern() {
		s.prepareLegacyCall(c, private)
		// That can wait for the client to list its roots.
		if c.wasPaused() && c.vetoed() {
			return relay.Reply{}, c.beforeSendErr
		}
	}
	c.sentOn.Store(s)
	message, err := s.roundTrip(c.ctx, c.request, &pendingRequest{call: c, progressToken: c.progressToken, private: private})
	if err == nil && message.TooDeep {
		message.Release()
		return relay.Reply{}, &transport.Error{Reason: fault.TooLarge, Err: wire.ErrTooDeep}
	}
	return relay.Reply{Message: message, Modern: s.offer.Modern()}, err
}

func (c *call) vetoed() bool {
	if c.request.BeforeSend != nil {
		c.beforeSendErr = c.request.BeforeSend()
	}
	return c.beforeSendErr != nil
}

func (c *call) waitForTurn(s *session) bool {
	select {
	case s.turn <- struct{}{}:
		return true
	case <-c.ctx.Done():
		return false
	}
}

func (c *call) needsTurn(s *session) bool {
	if c.request.Message.Method != string(mcp.MethodToolsCall) {
		return false
	}
	if parallel := c.u.server.SupportsParallelToolCalls; parallel != nil {
		return !*parallel
	}
	return !s.traits.Concurrent && !c.request.ReadOnly
}
