// Package approvals takes a gated call from its request for approval to its one run. A request
// is decided once and spent once, however many processes share the store. The package does
// not know who may decide, or how a call is sent.
//
//	pending ──▶ approved ◀──▶ running ──▶ (gone, leaving its Result)
//	   └───────────┴──▶ denied
package approvals

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Call is a call that needs approval, as it would be sent.
type Call struct {
	Caller *identity.Caller
	Method string
	Target *routing.Target
	// Arguments are a JSON object, and Digest is their digest.
	Arguments []byte
	Digest    string
}

// Request is a request for approval, as it is stored.
type Request struct {
	api.Approval
	// Caller is the caller's id. Person is nil in a request that the first release wrote.
	Caller string           `json:"caller"`
	Person *identity.Person `json:"person,omitempty"`
	// Key and Call are its Binding's.
	Key  string `json:"binding"`
	Call string `json:"call,omitempty"`
	// Announced is set once the webhook has been given it.
	Announced bool `json:"announced,omitempty"`
}

// IsFor reports whether the request is for the bound call.
func (r *Request) IsFor(b Binding) bool { return b.matches(r.Call, r.Key, r.CreatedAt) }

// Lifetime is how long the request was made to last. An approval lasts as long again.
func (r *Request) Lifetime() time.Duration { return r.ExpiresAt.Sub(r.CreatedAt) }

// Noun names the kind of the request's target, for a person.
func (r *Request) Noun() string {
	switch mcp.MCPMethod(r.Method) {
	case mcp.MethodPromptsGet:
		return "Prompt"
	case mcp.MethodResourcesRead:
		return "Resource"
	}
	return "Tool"
}

// AuditLine returns a line about the request.
func (r *Request) AuditLine(event string) *audit.Line {
	return &audit.Line{
		Event: event, Subject: r.Subject, Source: r.Source, Method: r.Method, Server: r.Server, Tool: r.Tool,
		Digest: r.Digest, ApprovalID: r.ID, Approver: r.Approver,
	}
}

// Binding is what an approval is tied to.
type Binding struct {
	// call is the digest of the caller, the upstream's identity, the target's definition and the arguments.
	call string
	// key is the digest that the first release used in its place, which leaves out an upstream's
	// variables and headers. It still names the stored request, so that such a replica finds it.
	key string
	// since is when a reload last gave the upstream another identity, if one has.
	since time.Time
}

// Binding returns what an approval of the call is tied to.
func (c Call) Binding() Binding {
	server := c.Target.Server
	var definition [sha256.Size]byte
	if entry := c.Target.Entry; entry != nil {
		definition = wire.Trusted(entry.Encoded(catalog.Form{Modern: true})).Digest()
	}
	common := []string{
		c.Caller.ID(), c.Method, server.Name, c.Target.UpstreamName, hex.EncodeToString(definition[:]), c.Digest,
		server.Config.Approval.By,
	}
	digest := func(upstream ...string) string {
		sum := sha256.Sum256(wire.Encode(slices.Concat(common, upstream)))
		return hex.EncodeToString(sum[:])
	}
	address := []string{server.Config.URL, server.Config.Command, server.Config.Cwd}
	return Binding{
		call:  digest(server.Identity),
		key:   digest(append(address, server.Config.Args...)...),
		since: server.IdentitySince,
	}
}

// matches reports whether an approval with these digests, made at that time, is for the bound call.
func (b Binding) matches(call, key string, made time.Time) bool {
	if call != "" {
		return call == b.call
	}
	return key == b.key && !made.Before(b.since)
}

// Result is how an approved call went, for the identical calls that waited on the same request.
type Result struct {
	Approver string `json:"approver,omitempty"`
	// Reply is the upstream's response, in the upstream's own terms and era.
	Reply   []byte       `json:"reply,omitempty"`
	Modern  bool         `json:"modern,omitempty"`
	Failure *fault.Error `json:"failure,omitempty"`
}
