package auth

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/auth/internal/oauth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/issuer"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Credentials says who each request to one upstream is from. It implements relay.Credentials.
type Credentials struct {
	// OAuth is nil unless the upstream takes tokens.
	OAuth *oauth.Client

	keyring  *Keyring
	headers  []config.IdentityHeader
	resource string
	// gateway is the caller of the gateway's own requests.
	gateway *identity.Caller
}

// Credentials returns a server's credentials, or nil if the server gets only its configured headers.
func (k *Keyring) Credentials(name string, server config.Server) *Credentials {
	if len(server.IdentityHeader)+len(server.ForwardHeaders) == 0 && server.Auth != "oauth" {
		return nil
	}
	c := &Credentials{
		keyring:  k,
		headers:  server.IdentityHeader,
		resource: oauth.Canonical(server.URL),
		gateway:  identity.New(identity.Admin, identity.Gateway),
	}
	if server.Auth == "oauth" {
		c.OAuth = oauth.NewClient(name, server, k.vault)
	}
	return c
}

// Login is the start of an OAuth login.
type Login = oauth.Login

// Authorize implements relay.Credentials.
func (c *Credentials) Authorize(ctx context.Context, client relay.Client, header http.Header) error {
	for name, values := range client.Header {
		header[name] = values
	}
	for _, h := range c.headers {
		if h.ValueFrom == "groups" && client.Caller != nil && client.Caller.Missing.Groups != "" {
			// With no header, the upstream would take the user for one who is in no group.
			return fault.New(fault.Denied, "The server is told the user's groups, and the gateway does not know them. Nothing was sent. "+
				"Do not retry; tell the user that the gateway's operator must put this right: %s.", client.Caller.Missing.Groups)
		}
		value, err := c.valueOf(h, cmp.Or(client.Caller, c.gateway), client.View)
		if err != nil {
			return fault.New(fault.Unavailable,
				"The gateway could not sign the request. Nothing was sent.").Because(err.Error())
		}
		if value != "" {
			header.Set(h.Name, value)
		}
	}
	if c.OAuth == nil {
		return nil
	}
	token, err := c.OAuth.Token(ctx, client.Caller)
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return err
}

// valueOf returns an identity header's value, or "" if the caller has none.
func (c *Credentials) valueOf(h config.IdentityHeader, caller *identity.Caller, view string) (string, error) {
	var text string
	switch h.ValueFrom {
	case "static":
		return h.Value, nil
	case "jwt":
		token, err := c.keyring.assert(caller, cmp.Or(h.Value, c.resource))
		if strings.EqualFold(h.Name, "Authorization") {
			token = "Bearer " + token
		}
		return token, err
	case "subject":
		text = caller.Name
	case "email":
		text = caller.Email
	case "view":
		text = cmp.Or(view, "default")
	case "groups":
		text = joinList(caller.Groups)
	case "claim":
		text = claimText(issuer.ClaimAt(wire.Trusted(caller.Claims), h.Value))
	}
	// What a header cannot hold goes in MCP's own Base64 form, so no claim can add a line.
	value, _ := mcp.EncodeHeaderValue(text)
	return value, nil
}

// joinList escapes the commas within items, so that one group cannot pose as two.
func joinList(items []string) string {
	escaped := make([]string, len(items))
	for i, item := range items {
		escaped[i] = item
		if strings.ContainsAny(item, ",%") || item != strings.TrimSpace(item) {
			escaped[i] = url.PathEscape(item)
		}
	}
	return strings.Join(escaped, ",")
}

func claimText(claim wire.Value) string {
	switch {
	case claim.IsString(), claim.IsNull():
		return claim.Text()
	case !claim.IsArray():
		return string(claim.Raw())
	}
	var items []string
	for item := range claim.Children() {
		items = append(items, claimText(item))
	}
	return joinList(items)
}

// Refused implements relay.Credentials.
func (c *Credentials) Refused(ctx context.Context, client relay.Client, response *http.Response, last bool) (bool, error) {
	if c.OAuth == nil {
		return false, nil
	}
	return c.OAuth.Refused(ctx, client.Caller, response, last)
}

// Secrets implements relay.Credentials.
func (c *Credentials) Secrets(client relay.Client) (secrets []string) {
	for _, h := range c.headers {
		if h.ValueFrom == "jwt" {
			secrets = append(secrets, c.keyring.asserted(cmp.Or(client.Caller, c.gateway), cmp.Or(h.Value, c.resource)))
		}
	}
	if c.OAuth != nil {
		secrets = append(secrets, c.OAuth.Recent(client.Caller)...)
	}
	return secrets
}
