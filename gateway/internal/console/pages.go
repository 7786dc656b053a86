package console

import (
	"net/url"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

// Message is a page that says one thing.
type Message struct {
	Text string
	// Command is one to run, if any.
	Command string
	// Next is where to go on to, under the label NextLabel.
	Next, NextLabel string
	// Link is set for the form that connects an account, and Key if that asks for an API key.
	Link string
	Key  bool
}

// Approval is one request, for one person.
type Approval struct {
	api.Approval
	Noun string
	// Barred says why this person may not approve it, or is "".
	Barred string
}

// Approvals is the inbox, or with Single one request's own page.
type Approvals struct {
	Pending, Decided []Approval
	Single           bool
}

// Upstream is one upstream, with its calls of the last minutes.
type Upstream struct {
	api.Server
	Trust           string
	Calls, Failures int
	Bars            []Bar
}

// Path is the upstream's name as part of a URL.
func (u Upstream) Path() string { return url.PathEscape(u.Name) }

// Bar is one minute's calls, as the top of a column in a box that is 100 high.
type Bar struct{ X, Y, FailedY int }

// Upstreams is all of them.
type Upstreams struct {
	Config  api.Config
	Servers []Upstream
	Window  time.Duration
}

// Tool is one row of the catalog.
type Tool struct {
	api.Tool
	Description string
}

// Tools is a search of the catalog. Total counts the matches, of which only the first may be shown.
type Tools struct {
	Query string
	Tools []Tool
	Total int
}

// Calls is part of the audit trail.
type Calls struct {
	Query audit.Query
	Lines []audit.Line
}

// Connection is one login to an upstream.
type Connection struct {
	Server string
	Shared bool
	Since  time.Time
}
