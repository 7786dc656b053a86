package endpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/accounts"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/input"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file sends a user, from within their MCP client, to connect an account at an upstream.

// connectWait is how long a modern client's retry waits for its user to finish in the browser.
const connectWait = 45 * time.Second

// answerConnectTool serves the tool that stands for an upstream until its user has logged in.
func (c *call) answerConnectTool() error {
	server := c.target.Server
	if c.wasSentToConnect() && server.Health().State != relay.LoginRequired {
		return stop(toolText(c.x, "The account is connected. List the tools again to see those of "+server.Name+"."))
	}
	return fault.New(fault.LoginRequired, "The user must connect their account at the server %s.", server.Name)
}

// wasSentToConnect reports whether an earlier round has shown the user the link.
func (c *call) wasSentToConnect() bool { return c.state != nil && !c.state.Connect.IsZero() }

// awaitConnection waits for the login, if the user agreed to open the page.
func (c *call) awaitConnection(response wire.Value) {
	if !response.Get("action").Is("accept") {
		return
	}
	ctx, cancel := context.WithTimeout(c.x.ctx, connectWait)
	defer cancel()
	accounts.Account{Server: c.target.Server, User: c.x.client.Caller.ID()}.AwaitLogin(ctx, c.state.Connect)
}

// addConnectLink adds the user's link to a failure for want of their own login. It returns any other error as it is.
func addConnectLink(err error, c *client.Client, t *routing.Target) error {
	cause, ok := errors.AsType[*fault.Error](err)
	if !ok || cause.Reason != fault.LoginRequired || cause.URL != "" || !t.Server.Config.OAuth.PerUser {
		return err
	}
	if c.Caller.Source == identity.Anonymous && c.Config().Auth.Enabled() {
		return fault.New(fault.Denied, "The server %s needs the user's own account, "+
			"and this client has not signed in to the gateway. Do not retry.", t.Server.Name)
	}
	failure := *cause
	failure.URL = accounts.LinkURL(c.Generation, c.Host, accounts.Account{Server: t.Server, User: c.Caller.ID()}, c.Caller)
	failure.Message += " Give the user this link, and retry once they have finished: " + failure.URL
	return &failure
}

// offerToConnect is addConnectLink, and makes the link a URL elicitation for a client that can show one.
func (c *call) offerToConnect(err error) error {
	caller := &c.x.client
	err = addConnectLink(err, caller, &c.target)
	failure, ok := errors.AsType[*fault.Error](err)
	if !ok || failure.Reason != fault.LoginRequired || failure.URL == "" ||
		!caller.Capabilities.Abilities.Has(relay.ElicitURL) || c.wasSentToConnect() || !runsSomething(c.incoming.Method) {
		return err
	}
	name := c.target.Server.Name
	params := mcp.ElicitationParams{Mode: "url", Message: "Connect your account at " + name + " to go on.", URL: failure.URL}
	if caller.Modern {
		return input.RequireElicitation(input.ConnectKey, wire.Encode(params), input.State{Connect: time.Now()}, accounts.LinkLifetime)
	}
	params.ElicitationID = rand.Text()
	data := wire.Trusted(failure.Data(name))
	data.Set("elicitations", wire.Encode([]mcp.ElicitationParams{params}))
	rpc := &wire.Error{Code: mcp.URL_ELICITATION_REQUIRED, Message: failure.Message, Data: data.Raw()}
	return stop(answer{err: rpc, outcome: string(fault.LoginRequired)})
}
