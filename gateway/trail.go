package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// This file words the audit trail's lines, and answers questions about it.

const defaultAuditLines, maxAuditLines = 100, 100_000

// audit gives a line to each request that was routed or refused. Lists and handshakes have none.
func (x *exchange) audit(a answer, method, outcome string, took time.Duration) {
	t, params := x.target, x.message.Params
	if t.server == nil && !x.runsSomething() && a.failure == nil {
		return
	}
	line := audit.Line{
		Event: audit.Call, Subject: x.caller.Name, Source: x.caller.Source, View: x.view, Method: method, Server: t.serverName(), Tool: cmp.Or(t.tool, t.own),
		Outcome: outcome, DurationMs: float64(took.Microseconds()) / 1000, ApprovalID: x.approvalID,
	}
	if named, _ := subject(x.message); t.server == nil {
		if line.Tool = named.Text(); outcome != outcomeOK {
			line.Event = audit.Refusal
		}
	}
	if x.outer != nil {
		line.Detail = "through " + x.builtin
	}
	if x.runsSomething() {
		line.Digest = digestOf(params.Get("arguments"))
	}
	if x.pass != nil {
		line.Approver = x.pass.Approver
	} else if x.sharedApprover != "" {
		line.Event, line.Approver = audit.Shared, x.sharedApprover
	}
	if a.unfinished && outcome == outcomeOK {
		line.Outcome = "input_required"
	}
	x.g.trail.Add(&line)
}

func approvalLine(event string, r *approvals.Request) *audit.Line {
	return &audit.Line{
		Event: event, Subject: r.Subject, Source: r.Source, Method: r.Method, Server: r.Server, Tool: r.Tool, Digest: r.Digest, ApprovalID: r.ID, Approver: r.Approver,
	}
}

// auditLogin records a sign-in at the console, or with a server a login or logout there. user may be "" for a shared login.
func (g *Gateway) auditLogin(user, server, outcome, detail string) {
	line := &audit.Line{Event: audit.Login, Server: server, Outcome: outcome, Detail: detail}
	line.Source, line.Subject = identity.Split(user)
	for _, issuer := range g.current.Load().cfg.Auth.OIDC {
		if issuer.Issuer == line.Source && issuer.Name != "" {
			line.Subject = issuer.Name + "/" + line.Subject
		}
	}
	g.trail.Add(line)
}

// auditRefusal records a route that is not for this caller.
func (g *Gateway) auditRefusal(caller *identity.Caller, r *http.Request) {
	g.trail.Add(&audit.Line{Event: audit.Refusal, Subject: caller.Name, Source: caller.Source, Outcome: "denied", Detail: r.Method + " " + r.URL.Path})
}

// strangers counts the requests with no valid credential. Anyone can send
// those, so they share lines when they come fast: a flood must not rotate the trail away.
type strangers struct {
	lines    *rate.Limiter
	unlisted atomic.Int64
}

func (g *Gateway) auditStranger(r *http.Request, why error) {
	if g.strangers.unlisted.Add(1); g.strangers.lines.Allow() {
		g.listStrangers(why.Error() + "; from " + r.RemoteAddr)
	}
}

func (g *Gateway) listStrangers(detail string) {
	if count := g.strangers.unlisted.Swap(0); count > 0 {
		g.trail.Add(&audit.Line{Event: audit.Refusal, Outcome: "unauthenticated", Detail: detail, Count: int(count)})
	}
}

// auditFor returns the newest lines that a person may see, the newest first: an admin's are all, and others' their own.
func (g *Gateway) auditFor(p person, q audit.Query) ([]audit.Line, error) {
	if !g.current.Load().auth.IsAdmin(p.Caller) {
		q.Subject, q.Source = p.Name, p.Source
	}
	return g.trail.Find(q)
}

func auditQuery(values url.Values) (q audit.Query, err error) {
	q = audit.Query{Subject: values.Get("subject"), Server: values.Get("server"), Tool: values.Get("tool"), Event: values.Get("event"), Limit: defaultAuditLines}
	if limit := values.Get("limit"); limit != "" {
		if q.Limit, err = strconv.Atoi(limit); err != nil || q.Limit < 1 || q.Limit > maxAuditLines {
			return q, errors.New("limit must be a number from 1 to " + strconv.Itoa(maxAuditLines))
		}
	}
	if since := values.Get("since"); since != "" {
		q.Since, err = audit.ParseSince(since)
	}
	return q, err
}

func (g *Gateway) listAudit(w http.ResponseWriter, r *http.Request, p person) {
	q, err := auditQuery(r.URL.Query())
	if err != nil {
		writeJSON(w, http.StatusBadRequest, api.Error{Error: err.Error()})
		return
	}
	lines, err := g.auditFor(p, q)
	slices.Reverse(lines)
	writeResult(w, api.Audit{Lines: append([]audit.Line{}, lines...)}, err, http.StatusServiceUnavailable)
}
