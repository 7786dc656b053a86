package gateway

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/sampler"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// rootsTimeout is how long a client has to list its roots, which takes no person.
const rootsTimeout = 30 * time.Second

// question is an upstream's request for elicitation, sampling or roots, in any
// pairing of eras, once it has passed the upstream's limits.
type question struct {
	method  string
	params  []byte // nil if it has none
	timeout time.Duration
	// provider is set if the gateway answers in the client's place.
	provider *sampler.Provider
}

func missingCapability(required []byte) *wire.Error {
	err := wire.Errorf(mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, "The server needs a capability that the client has not declared: %s", required)
	err.Data = append(append([]byte(`{"requiredCapabilities":`), required...), '}')
	return err
}

// check holds a request to the config and to what the client can do, and edits its params to fit.
func (p *peer) check(method string, params wire.Value) (question, error) {
	s := p.g.current.Load()
	cfg, name := p.server.cfg, p.server.name
	if current := s.upstreams[name]; current != nil {
		cfg = current.cfg // a long session follows the config as it is now
	}
	q, need := question{method: method, timeout: rootsTimeout}, relay.Needs(method, params)
	if _, ambiguous := params.Ambiguous("mode", "tools", "toolChoice", "message"); need == 0 || ambiguous {
		return q, fault.New(fault.BadResponse, "The server %s asked for input of a kind that is not known. Do not retry.", name)
	}
	switch {
	case !relay.Permitted(&cfg).Has(need):
		return q, fault.New(fault.Denied, "The server %s asked for %s, which the gateway does not allow it. Do not retry.", name, method)
	case need.Has(relay.Sample) && !p.abilities.Has(need) && s.provider != nil:
		q.provider = s.provider
	case !p.abilities.Has(need):
		return q, missingCapability(relay.Capabilities{Abilities: need}.JSON().Raw())
	}

	switch {
	case need.Has(relay.Sample):
		if err := sampler.Limit(params, cfg.Sampling); err != nil {
			return q, fault.New(fault.Denied, "The sampling request of the server %s is refused: %v. Do not retry.", name, err)
		}
		q.timeout = cfg.Sampling.Timeout
	case need&relay.Elicitation != 0:
		q.timeout = cfg.Elicitation.Timeout
		// The same request is checked again if its first client has left.
		label := fmt.Sprintf("[The server %s asks this. It is not the gateway, and no answer here is an approval.]\n\n", name)
		if message := params.Get("message").Text(); cfg.Trust != "full" && !strings.HasPrefix(message, label) {
			params.Set("message", wire.String(label+message))
		}
	}
	// Only the old protocol has ids for URL elicitations, and it requires them.
	if need == relay.ElicitURL && p.session == "" {
		params.Delete("elicitationId")
	} else if need == relay.ElicitURL && !params.Get("elicitationId").IsString() {
		params.Set("elicitationId", wire.String(rand.Text()))
	}
	q.params = params.Copy()
	return q, nil
}

// admit is check, and counts a sampling request against the caller's rate.
func (p *peer) admit(method string, params wire.Value) (question, error) {
	q, err := p.check(method, params)
	if err != nil || method != string(mcp.MethodSamplingCreateMessage) {
		return q, err
	}
	limits, name := p.server.cfg.Sampling, p.server.name
	if wait := p.g.sampling.Take(name, p.caller.ID(), limits.MaxRPM); wait > 0 {
		return q, fault.New(fault.RateLimited, "The server %s has reached its limit of %d sampling requests a minute. Retry in %s.",
			name, limits.MaxRPM, fault.Seconds(wait)).After(wait)
	}
	var level slog.Level
	_ = level.UnmarshalText([]byte(limits.LogLevel)) // Load has checked it
	maxTokens, _ := params.Get("maxTokens").Whole()
	p.g.log.Log(context.Background(), level, "sampling request", "server", name, "caller", p.caller.Name, "max_tokens", maxTokens, "by_provider", q.provider != nil)
	return q, nil
}

// put gets a question answered, within its time, by whoever can.
func (p *peer) put(ctx context.Context, q question) (body []byte, err error) {
	defer task.Recover(&err)
	name := p.server.name
	ctx, cancel := context.WithTimeoutCause(ctx, q.timeout,
		fault.New(fault.Timeout, "The server %s asked for %s, and had no answer within %v.", name, q.method, q.timeout))
	defer cancel()
	switch {
	case q.provider != nil:
		if body, err = q.provider.Answer(ctx, wire.Trusted(q.params), p.server.cfg.Sampling); err != nil && ctx.Err() == nil {
			p.g.log.Warn("sampling failed", "server", name, "cause", err)
			err = fault.New(fault.Unavailable, "The server %s asked for a model's output, and the gateway's sampling provider failed. Retry later.", name).Because(err.Error())
		}
	case p.session != "":
		body, err = p.askOldClient(ctx, q)
	case p.held != nil:
		body, err = p.held.ask(ctx, q)
	default:
		err = relay.ErrUnreachable
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return body, err
}
