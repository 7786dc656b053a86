package gateway

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file handles a reply that asks for input before the request can finish.

const (
	statePurpose = "request-state/1"
	// maxInputRequests bounds the questions of one round.
	maxInputRequests = 64
	// emptyRoundPause, times the round, spaces the retries of an upstream that asks only to be called again.
	emptyRoundPause = 25 * time.Millisecond
)

// requestState is what the gateway seals into a new client's requestState.
type requestState struct {
	// Upstream is a new upstream's own requestState, as JSON.
	Upstream json.RawMessage `json:"u,omitempty"`
	// Answers are those that the gateway gave in the client's place.
	Answers map[string]json.RawMessage `json:"a,omitempty"`
	// Held names an old upstream's live call, and Replica the one that holds it.
	Replica string `json:"r,omitempty"`
	Held    string `json:"h,omitempty"`
	// Visits are the keys of the URLs that an old upstream wants opened before it is called again.
	Visits []string `json:"v,omitempty"`
	// Connect is when the user was sent to connect their account.
	Connect time.Time `json:"c,omitzero"`
	// Form names the request for approval that the user was shown.
	Form string `json:"f,omitempty"`
	// Grant is the approval that the call's first round spent.
	Grant *grant `json:"g,omitempty"`
	// Nonce tells this round from every other, for what may happen only once.
	Nonce string `json:"n"`

	expiry time.Time
}

// stateBinding ties a requestState to its caller, its target and its arguments.
func (x *exchange) stateBinding() []string {
	return []string{statePurpose, x.caller.ID(), x.message.Method, x.target.server.name, x.target.own, digestOf(x.message.Params.Get("arguments"))}
}

// digestOf is equal for arguments that differ only in key order and spacing. None are the same as {}.
func digestOf(arguments wire.Value) string {
	if !arguments.IsObject() {
		arguments = wire.Trusted([]byte("{}"))
	}
	digest := arguments.Digest()
	return hex.EncodeToString(digest[:])
}

// isFirstUse is true once for each later round.
func (g *Gateway) isFirstUse(state *requestState) bool {
	first, _ := g.store.Swap(store.Nonces, "used/"+state.Nonce, nil, []byte{1}, state.expiry.Add(time.Minute))
	return first
}

func badState(err error) error {
	return wire.Errorf(mcp.INVALID_PARAMS, "The requestState is not valid: %v. Make the request again without it.", err)
}

// inputRequired is the answer that hands questions to a new client.
func (x *exchange) inputRequired(body wire.Value, state requestState, patience time.Duration) *answer {
	if state.Nonce = rand.Text(); x.pass != nil && state.Connect.IsZero() {
		if state.Grant = &x.pass.grant; state.Held == "" {
			state.expiry = time.Now().Add(patience)
			x.g.allowRound(&state)
		}
	}
	body.Set("resultType", wire.String(string(mcp.ResultTypeInputRequired)))
	body.Set("requestState", wire.String(x.sealer.Seal(wire.Encode(state), time.Now().Add(patience), x.stateBinding()...)))
	return &answer{result: [][]byte{body.Copy()}, outcome: outcomeOK, unfinished: true}
}

func (q question) asInputRequest() []byte {
	request := wire.Trusted([]byte("{}"))
	request.Set("method", wire.String(q.method))
	// roots/list need not have params, but go-sdk cannot read it without.
	if request.Object("params"); q.params != nil {
		request.Set("params", q.params)
	}
	return request.Raw()
}

// openState reads the requestState of a later round.
func (x *exchange) openState() error {
	token := x.message.Params.Get("requestState")
	if !token.Exists() || token.IsNull() || token.Is("") {
		return nil
	}
	state := new(requestState)
	payload, expiry, err := x.sealer.Open(token.Text(), x.stateBinding()...)
	if err == nil {
		err = json.Unmarshal(payload, state)
	}
	if err != nil {
		return badState(err)
	}
	if state.expiry, x.resumed = expiry, state; state.Grant != nil {
		x.pass, x.approvalID = &pass{grant: *state.Grant, round: state}, state.Grant.ID
	}
	return nil
}

// resume takes up a request where its requestState left off, and returns its held call if it has one.
func (x *exchange) resume() (*heldCall, error) {
	params := x.message.Params
	responses := params.Get("inputResponses")
	if x.dropUnwanted(responses); x.resumed == nil {
		return nil, nil
	}
	state := *x.resumed
	if state.Held != "" {
		return x.reclaim(state.Held)
	}
	if !state.Connect.IsZero() {
		x.awaitConnection(state.Connect, responses.Get(connectKey))
		params.Delete("inputResponses")
	}
	for _, key := range state.Visits {
		if !responses.Get(key).Get("action").Is("accept") {
			return nil, fault.New(fault.Denied, "The server %s needs the user to open a page first, and the user did not agree. The request did not run.", x.target.server.name)
		}
	}
	if state.Form != "" {
		x.formAnswer = responses.Get(approvalKey).Copy()
		params.Delete("inputResponses")
	}
	x.carry(state)
	return nil, nil
}

// dropUnwanted removes answers of kinds that the upstream may not ask for. A stateless one cannot tell that it never did.
func (x *exchange) dropUnwanted(responses wire.Value) {
	if !responses.Exists() {
		return
	}
	permitted := relay.Permitted(&x.target.server.cfg)
	responses.DeleteFunc(func(response wire.Value) bool {
		for member, ability := range map[string]relay.Abilities{"roots": relay.Roots, "action": relay.ElicitForm, "role": relay.Sample} {
			if _, disguised := response.Ambiguous(member); !permitted.Has(ability) && (disguised || response.Get(member).Exists()) {
				return (response.Key() != connectKey && response.Key() != approvalKey) || member != "action"
			}
		}
		return !x.modern
	})
}

// carry puts into the request what the upstream's next round needs.
func (x *exchange) carry(state requestState) {
	params := x.message.Params
	if params.Delete("requestState"); state.Upstream != nil {
		params.Set("requestState", state.Upstream)
	}
	for key, body := range state.Answers {
		params.Object("inputResponses").Set(key, body)
	}
}

func wantsInput(reply relay.Reply) bool {
	return reply.Modern && reply.Result.Get("resultType").Is(string(mcp.ResultTypeInputRequired))
}

// gather deals with a new upstream's questions. It returns an answer if a new
// client must see some, and otherwise readies the request for the next round.
func (x *exchange) gather(reply relay.Reply, round int) (*answer, error) {
	p, requests := x.newPeer(), reply.Result.Get("inputRequests")
	state := requestState{Upstream: reply.Result.Get("requestState").Copy()}
	if requests.Len() > maxInputRequests || (requests.Len() > 0 && !requests.IsObject()) || (state.Upstream != nil && !json.Valid(state.Upstream)) {
		return nil, x.unusable("its request for input is malformed or too long")
	}
	own, patience := map[string]question{}, time.Duration(0)
	for request := range requests.Children() {
		if _, ambiguous := request.Ambiguous("method", "params"); ambiguous {
			return nil, x.unusable("its request for input is ambiguous")
		}
		q, err := p.admit(request.Get("method").Text(), request.Get("params"))
		if err != nil {
			return nil, err
		}
		if x.modern && q.provider == nil {
			patience += q.timeout // a client may answer one after another
		} else {
			own[request.Key()] = q
		}
	}
	var err error
	if state.Answers, err = x.putAll(p, own); err != nil {
		return nil, err
	}
	requests.DeleteFunc(func(request wire.Value) bool { return state.Answers[request.Key()] != nil })
	switch {
	case patience > 0:
		return x.inputRequired(reply.Result, state, patience), nil
	case len(own) == 0 && x.modern:
		return x.inputRequired(reply.Result, state, x.target.server.cfg.Timeout), nil
	case len(own) == 0 && !task.Sleep(x.ctx, time.Duration(round-1)*emptyRoundPause):
		return nil, context.Cause(x.ctx)
	}
	x.message.Params.Delete("inputResponses")
	x.carry(state)
	return nil, nil
}

// putAll asks its questions side by side. The new protocol has no way to tell
// an upstream that one failed, so that fails the call.
func (x *exchange) putAll(p *peer, questions map[string]question) (map[string]json.RawMessage, error) {
	ctx, cancel := context.WithCancelCause(x.ctx)
	defer cancel(nil)
	answers := map[string]json.RawMessage{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for key, q := range questions {
		asking.Go(func() {
			body, err := p.put(ctx, q)
			if _, declined := errors.AsType[*wire.Error](err); declined || errors.Is(err, relay.ErrUnreachable) {
				err = fault.New(fault.Denied, "The server %s asked for %s, and the client gave no answer: %.300v", p.server.name, q.method, err)
			}
			if err != nil {
				cancel(err)
			}
			mu.Lock()
			defer mu.Unlock()
			answers[key] = body
		})
	}
	asking.Wait()
	return answers, context.Cause(ctx)
}

// requireVisits handles an old upstream's error that says a page must be opened
// first. It returns nil if the error may pass as it is.
func (x *exchange) requireVisits(failure wire.Value) *answer {
	p, body := x.newPeer(), wire.Trusted([]byte("{}"))
	if !x.modern {
		p.abilities |= relay.ElicitURL // the client's own protocol; what it makes of it is up to it
	}
	var state requestState
	var patience time.Duration
	for params := range failure.Get("data").Get("elicitations").Children() {
		if len(state.Visits) == maxInputRequests || !params.Get("mode").Is("url") {
			break
		}
		q, err := p.check(string(mcp.MethodElicitationCreate), params)
		if err != nil {
			return new(x.fail(err))
		}
		key := "visit-" + strconv.Itoa(len(state.Visits)+1)
		body.Object("inputRequests").Set(key, q.asInputRequest())
		state.Visits, patience = append(state.Visits, key), patience+q.timeout
	}
	switch {
	case !x.modern:
		return nil
	case state.Visits == nil:
		return new(x.fail(x.unusable("it asks for a page to be opened, and names none")))
	}
	return x.inputRequired(body, state, patience)
}
