package endpoint

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file adds to an audit line what its server's capture asks for. Callers may read their
// own lines, so it takes only what the caller sent or was told, and never a failure's Cause.

// captureLevel is a server's capture. Each level includes those before it.
type captureLevel int

const (
	captureNone captureLevel = iota
	captureErrors
	captureArguments
	captureAll
)

// captureLevelOf takes nil for a request that was not routed.
func captureLevelOf(server *snapshot.Server) captureLevel {
	if server == nil {
		return captureNone
	}
	switch server.Config.Capture {
	case "errors":
		return captureErrors
	case "arguments":
		return captureArguments
	case "all":
		return captureAll
	}
	return captureNone
}

// keepForCapture gives the record what it will need of a call whose outgoing request is about to be released.
func (c *call) keepForCapture() {
	record := &c.x.record
	record.target.Server = c.target.Server // a reload may have sent the call to a successor, with other secrets
	if captureLevelOf(c.target.Server) >= captureArguments {
		record.arguments = argumentsFor(c.target.Kind, c.outgoing.Message).Copy()
	}
}

// capture fills in a line's error, arguments and result.
func (r *record) capture(line *audit.Line, c *client.Client, a answer) {
	level := captureLevelOf(r.target.Server)
	if level == captureNone || (level == captureErrors && a.outcome == outcomeOK) {
		return
	}
	redactor := redact.New(knownSecrets(c, r.target.Server))
	body := finalResult(a)
	line.Error = redactor.Excerpt(errorText(a, body), audit.MaxError)
	if r.arguments != nil {
		line.Arguments = redactor.ExcerptJSON(wire.Trusted(r.arguments), audit.MaxContent)
	}
	if level == captureAll && body.Exists() {
		line.Result = redactor.ExcerptJSON(body, audit.MaxContent)
	}
}

// knownSecrets returns the server's secrets, the tokens and headers that it was given for the client, and the client's credential.
func knownSecrets(c *client.Client, server *snapshot.Server) []string {
	given := c.Describe(server)
	secrets := append([]string{c.Caller.Token}, server.Config.Secrets...)
	if server.Credentials != nil {
		secrets = append(secrets, server.Credentials.Secrets(given)...)
	}
	addHeader := func(values []string) {
		for _, value := range values {
			_, afterScheme, _ := strings.Cut(value, " ")
			secrets = append(secrets, value, afterScheme)
		}
	}
	addHeader(c.Header.Values("Authorization"))
	addHeader(c.Header.Values("X-Api-Key"))
	for _, values := range given.Header {
		addHeader(values)
	}
	return secrets
}

// finalResult returns the result that ends a call. A failure of the gateway's has none, nor has a request for input.
func finalResult(a answer) wire.Value {
	switch {
	case a.failure != nil || a.unfinished:
		return wire.Value{}
	case a.relayed != nil:
		return a.relayed.Result
	}
	return wire.Trusted(bytes.Join(a.result, nil))
}

// errorText returns what the client was told of why its request failed, or "". body is the answer's finalResult.
func errorText(a answer, body wire.Value) string {
	switch {
	case a.failure != nil:
		return a.failure.Message
	case a.err != nil:
		return rpcErrorText(a.err)
	case a.relayed != nil && a.relayed.Error.Exists():
		return rpcErrorText(wire.ErrorOf(a.relayed.Error))
	case a.outcome != outcomeToolError:
		return ""
	}
	var texts []string
	for block := range body.Get("content").Children() {
		if text := block.Get("text").Text(); text != "" {
			texts = append(texts, text)
		}
	}
	if texts == nil {
		return string(body.Get("structuredContent").Raw())
	}
	return strings.Join(texts, "\n")
}

func rpcErrorText(err *wire.Error) string {
	text := fmt.Sprintf("%s (code %d)", err.Message, err.Code)
	// The pages that a user is asked to open are for that user alone.
	if len(err.Data) > 0 && err.Code != mcp.URL_ELICITATION_REQUIRED {
		text += " " + string(err.Data)
	}
	return text
}
