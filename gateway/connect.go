package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file sends a user, from within their MCP client, to connect an account at an upstream.

const (
	linkPurpose  = "connect-link/1"
	linkLifetime = 15 * time.Minute
	connectKey   = "mcp-gateway-connect"
	// connectWait is how long a new client's retry waits for its user to finish in the browser.
	connectWait = 45 * time.Second
)

// accountRef names one login: a user's at an upstream, or with no User the shared one.
type accountRef struct {
	Server string `json:"s"`
	User   string `json:"u,omitempty"`
	// Person is set in a connect link, so that the user is known under their ID token too.
	Person *identity.Person `json:"p,omitempty"`
}

func (a accountRef) sealed(sealer *seal.Sealer, purpose string, lifetime time.Duration) string {
	return sealer.Seal(wire.Encode(a), time.Now().Add(lifetime), purpose)
}

// openAccount returns the account that a token names, and its upstream, or nil.
func (s *snapshot) openAccount(token, purpose string) (a accountRef, _ *server) {
	payload, _, err := s.sealer.Open(token, purpose)
	if err != nil || json.Unmarshal(payload, &a) != nil || !s.upstreams[a.Server].takesLogins() {
		return a, nil
	}
	return a, s.upstreams[a.Server]
}

func (u *server) usesOAuth() bool {
	return u != nil && u.cfg.Enabled && u.cfg.Problem == "" && u.cfg.Auth == "oauth"
}

func (u *server) takesLogins() bool { return u.usesOAuth() && u.credentials.OAuth.Interactive() }

// connectLink grants nothing: the page checks that whoever opens it is the user that it names.
func (s *snapshot) connectLink(host string, a accountRef, caller *identity.Caller) string {
	if p := caller.Person; caller.Claims != nil {
		a.Person = &identity.Person{Source: p.Source, Subject: p.Subject, Sub: p.Sub, UID: p.UID, OID: p.OID}
	}
	return baseURL(s.cfg, host) + "/oauth/connect?link=" + a.sealed(s.sealer, linkPurpose, linkLifetime)
}

// connect serves the tool that stands for an upstream until its user has logged in.
func (x *exchange) connect() answer {
	u := x.target.server
	if _, err := x.resume(); err != nil {
		return x.fail(err)
	}
	if x.sentToConnect && u.Health().State != relay.LoginRequired {
		return result(x.complete(mcp.NewToolResultText("The account is connected. List the tools again to see those of " + u.name + ".")).Raw())
	}
	return x.askToConnect(fault.New(fault.LoginRequired, "The user must connect their account at the server %s.", u.name))
}

// askToConnect adds the link to a failure, and makes it a URL elicitation for a client that can show one.
func (x *exchange) askToConnect(cause *fault.Error) answer {
	name := x.target.server.name
	if x.caller.Source == identity.Anonymous && x.cfg.Auth.Enabled() {
		return x.fail(fault.New(fault.Denied, "The server %s needs the user's own account, and this client has not signed in to the gateway. Do not retry.", name))
	}
	failure := *cause
	failure.URL = x.connectLink(x.r.Host, accountRef{Server: name, User: x.caller.ID()}, x.caller)
	failure.Message += " Give the user this link, and retry once they have finished: " + failure.URL
	if !x.capabilities.Abilities.Has(relay.ElicitURL) || x.sentToConnect || !x.runsSomething() {
		return x.fail(&failure)
	}
	params := mcp.ElicitationParams{Mode: "url", Message: "Connect your account at " + name + " to go on.", URL: failure.URL}
	var a answer
	if x.modern {
		body := wire.Trusted([]byte("{}"))
		body.Object("inputRequests").Set(connectKey, question{method: string(mcp.MethodElicitationCreate), params: wire.Encode(params)}.asInputRequest())
		a = *x.inputRequired(body, requestState{Connect: time.Now()}, linkLifetime)
	} else {
		params.ElicitationID = rand.Text()
		data := wire.Trusted(dataOf(&failure, name))
		data.Set("elicitations", wire.Encode([]mcp.ElicitationParams{params}))
		a.err = &wire.Error{Code: mcp.URL_ELICITATION_REQUIRED, Message: failure.Message, Data: data.Raw()}
	}
	a.outcome = string(fault.LoginRequired)
	return a
}

// awaitConnection waits for a login after the given time, if the user agreed to open the page.
func (x *exchange) awaitConnection(since time.Time, response wire.Value) {
	x.sentToConnect = true
	ctx, cancel := context.WithTimeout(x.ctx, connectWait)
	defer cancel()
	for u := x.target.server; response.Get("action").Is("accept") && u.takesLogins(); {
		if (u.credentials.OAuth.LoggedInAt(x.caller.ID()).After(since) && u.Health().State != relay.LoginRequired) || !task.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
