package gateway

import (
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxRounds bounds the rounds of input that the gateway runs for one client request.
const maxRounds = 50

// call is the path of every request that an upstream answers.
func (x *exchange) call() answer {
	if x.counted = x.g.work.begin(); x.counted {
		defer x.g.work.end()
	}
	if !x.modern {
		// An old client's disconnect is not a cancellation; only its notification is.
		running := x.g.running.track(x.g.tasks.Context(), x.session.ID, x.message.ID)
		defer x.g.running.finish(running)
		x.ctx = running
		x.logLevel = x.g.audience.level(x.session.ID)
	}
	x.out.KeepAlive()

	params := x.message.Params
	named, kind := subject(x.message)
	if arguments := params.Get("arguments"); !named.IsString() || (arguments.Exists() && !arguments.IsObject() && !arguments.IsNull()) {
		return badParams("%s needs the name or URI of its target, and arguments that are an object", x.message.Method)
	}
	var err error
	if x.target, err = x.route(kind, named.Text()); err != nil {
		return x.fail(err)
	}
	if err := x.openState(); err != nil {
		return x.fail(err)
	}
	if a, done := x.elsewhere(); done {
		return a
	}
	if x.gate, err = x.authorize(x.target, params); err != nil {
		return x.fail(err)
	}
	if x.target.entry != nil {
		if x.target.entry.Connect {
			return x.connect()
		}
		if err := x.checkHeaderParams(x.target.entry.HeaderParams); err != nil {
			return x.fail(err)
		}
	}
	if x.message.Method == string(mcp.MethodCompletionComplete) && !x.catalog.Offers(x.target.server.name, "completions") {
		return result(x.complete(mcp.CompleteResult{Completion: mcp.Completion{Values: []string{}}}).Raw())
	}
	named.ReplaceText(x.target.own)
	// The TypeScript SDK never answers a request with a null _meta, or with more than JSON-RPC's own members.
	params.DeleteFunc(func(member wire.Value) bool { return member.IsNull() && member.Key() == "_meta" })
	x.message.DropStrangers()
	params.Delete("task") // the experimental tasks are not declared, so the call runs as a plain one

	held, err := x.resume()
	switch {
	case err != nil:
	case held != nil:
		return x.converse(held)
	case x.pass != nil:
		return x.continueApproved()
	case x.gate != "" || (x.resumed != nil && x.resumed.Form != ""):
		return x.callOnceApproved()
	default:
		err = x.charge()
	}
	if err != nil {
		return x.fail(err)
	}
	return x.converse(nil)
}

// converse sends the request, and again with the answers for as long as the upstream asks for input.
func (x *exchange) converse(held *heldCall) answer {
	var err error
	for round := 1; err == nil; round++ {
		var reply relay.Reply
		var asked *answer
		if reply, asked, err = x.send(held); asked != nil {
			return *asked
		}
		if held = nil; err != nil {
			break
		}
		if !wantsInput(reply) || !x.runsSomething() {
			x.pass.keep(reply)
			return x.deliver(reply)
		}
		if round == maxRounds {
			err = fault.New(fault.BadResponse, "The server %s kept asking for more input. Do not retry.", x.target.server.name)
		} else if asked, err = x.gather(reply, round); asked != nil {
			reply.Release()
			return *asked
		}
		reply.Release()
	}
	if errors.Is(x.pass.failed(err), errSpent) {
		return answer{outcome: outcomeCancelled} // runApproved waits for the other request's result
	}
	return x.fail(err)
}

// charge counts a call against the rate limits. A later round is free, unless it is a replay.
func (x *exchange) charge() error {
	t := x.target
	if !x.runsSomething() {
		return nil
	}
	return x.g.limiter.Take(x.caller, t.server.name, t.kind, t.own, func() bool { return x.resumed != nil && x.g.isFirstUse(x.resumed) })
}

// runsSomething tells a call, a prompt or a read from a request that only refers to one.
func (x *exchange) runsSomething() bool {
	return mcp.MethodRequiresNameHeader(mcp.MCPMethod(x.message.Method))
}

// send makes one round trip to the upstream, or goes on with one that is held.
// It returns an answer if the upstream has a question for a new client first.
func (x *exchange) send(held *heldCall) (relay.Reply, *answer, error) {
	if held != nil {
		return x.await(held)
	}
	for {
		reply, asked, err := x.sendTo(x.target.server)
		if !errors.Is(err, relay.ErrReplaced) {
			return reply, asked, err
		}
		// A reload came between the routing and the sending.
		x.refresh()
		successor := x.upstream(x.target.server.name)
		if successor == nil || successor.Upstream == x.target.server.Upstream {
			return reply, nil, err
		}
		x.target.server, x.rerouted = successor, true
	}
}

func (x *exchange) sendTo(u *server) (reply relay.Reply, asked *answer, err error) {
	t := x.target
	p := x.newPeer()
	request := &relay.Request{Client: x.clientOf(u), Message: x.message, ReadOnly: t.readOnly, LogLevel: x.logLevel, Peer: p}
	request.Gated, request.BeforeSend = x.pass != nil, x.lastCheck
	x.spentOnThisSend = false
	if x.message.Method != string(mcp.MethodCompletionComplete) {
		request.Name = t.own
	}
	if t.entry != nil {
		request.HeaderParams = t.entry.HeaderParams
	}
	started, span := time.Now(), x.traceSend(u, request)
	if x.mayBeAskedMidCall(u) {
		reply, asked, err = x.await(x.hold(p, request))
	} else {
		reply, err = u.Do(x.ctx, request)
	}
	x.atUpstream += time.Since(started)
	if !errors.Is(err, relay.ErrReplaced) {
		x.sends++
	}
	endSend(span, reply, err)
	return reply, asked, err
}
