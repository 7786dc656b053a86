package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// This file says who may see and decide a request for approval outside the client, and serves that in the API.

// maxListedArguments is the longest that arguments may be and still be shown in a list.
const maxListedArguments = 16 << 10

// person is someone at the API or the console.
type person struct {
	*identity.Caller
	// via is api or console.
	via string
	// present is set if they signed in through console_login, which no agent's credential can do.
	present bool
}

// standing is what a person may do about one request.
type standing struct {
	sees bool
	// own is set if they are certainly the caller.
	own bool
	// barred is why they may not approve it, or nil.
	barred error
}

func (s *snapshot) standingOf(p person, r *approvals.Request) standing {
	settings, caller := s.cfg.Servers[r.Server].Approval, r.Person
	if caller == nil {
		caller = &identity.New(identity.Split(r.Caller)).Person
	}
	// Under by: caller, someone who is present may approve their own call, so it is enough that they could be either.
	mayBeCaller := p.present && settings.By == "caller"
	may := standing{own: p.Person.Is(*caller)}
	may.sees = may.own || s.auth.IsAdmin(p.Caller) || p.Among(settings.Approvers)
	switch doubt := p.Person.Doubt(*caller); {
	case mayBeCaller:
	case may.own:
		may.barred = errOwnCall
	case doubt != "" && (settings.By == "approver" || (p.Claims != nil && p.Source == r.Source)):
		may.barred = fmt.Errorf("%w: %s", errMaybeOwnCall, doubt)
	case r.Person == nil && p.present && p.Source == r.Source:
		may.barred = fmt.Errorf("%w: an earlier release stored this request without the caller's ids; repeat the call, or use the admin token", errMaybeOwnCall)
	}
	return may
}

var (
	errOwnCall = errors.New("this is your own call, and needs someone else's approval: that of another admin or approver. " +
		"Under approval.by: caller you may also sign in through auth.console_login. " +
		"gateway call makes its calls with the admin token unless it is given --token")
	errMaybeOwnCall = errors.New("the gateway cannot be sure that you and the caller are different people")
)

// decide records a decision by someone who may make it.
func (g *Gateway) decide(id string, approve, own bool, approver, via string) (*approvals.Request, error) {
	change := g.approvals.Deny
	if approve {
		change = g.approvals.Approve
	}
	r, err := change(id, approver)
	if r == nil || errors.Is(err, approvals.ErrSettled) {
		return r, err
	}
	line := approvalLine(audit.Decision, r)
	if err != nil {
		line.Outcome, line.Detail = r.State, "by "+via+"; the store did not confirm it"
		g.trail.Add(line)
		return r, fmt.Errorf("the decision may or may not have taken effect; look at the request again: %w", err)
	}
	if line.Outcome, line.Detail = r.State, "by "+via; g.trail.Commit(line) != nil {
		g.trail.Add(line) // no call is sent until the trail works again
	}
	if g.metrics.Approval(r.Server, r.State); !approve && own {
		// Their own no does not bind callers: they may ask again at once.
		err = g.approvals.Finish(r.ID, approvals.Ending{Failure: refusedApproval(r)})
	}
	return r, err
}

// approvalFor returns a request if the person may see it. To others it does not exist.
func (g *Gateway) approvalFor(p person, id string) (*approvals.Request, standing, error) {
	r, err := g.approvals.Get(id)
	if err != nil {
		return nil, standing{}, err
	}
	may := g.current.Load().standingOf(p, r)
	if !may.sees {
		return nil, may, approvals.ErrGone
	}
	return r, may, nil
}

func (g *Gateway) decideAs(p person, id string, approve bool) (*approvals.Request, error) {
	r, may, err := g.approvalFor(p, id)
	switch {
	case err != nil:
		return nil, err
	case approve && may.barred != nil:
		line := approvalLine(audit.Refusal, r)
		line.Outcome, line.Detail = "denied", "the caller tried to approve their own call, by "+p.via
		if !may.own {
			line.Detail = p.Name + " may be the caller, and tried to approve the call, by " + p.via
		}
		g.trail.Add(line)
		return nil, may.barred
	}
	return g.decide(id, approve, may.own, p.Name, p.via)
}

func (g *Gateway) approvalsFor(p person) ([]*approvals.Request, error) {
	s := g.current.Load()
	requests, err := g.approvals.List("")
	return slices.DeleteFunc(requests, func(r *approvals.Request) bool { return !s.standingOf(p, r).sees }), err
}

// withArguments describes a request, with its arguments unless they are longer than limit or cannot be read.
func (g *Gateway) withArguments(r *approvals.Request, limit int) api.Approval {
	a := r.Approval
	if a.Size <= limit {
		a.Arguments, _ = g.approvals.Arguments(a.ID)
	}
	return a
}

// statusOfDecision is the HTTP status for an error about a request for approval.
func statusOfDecision(err error) int {
	switch {
	case errors.Is(err, approvals.ErrGone):
		return http.StatusNotFound
	case errors.Is(err, approvals.ErrSettled):
		return http.StatusConflict
	case errors.Is(err, errOwnCall), errors.Is(err, errMaybeOwnCall):
		return http.StatusForbidden
	}
	return http.StatusServiceUnavailable
}

func (g *Gateway) listApprovals(w http.ResponseWriter, _ *http.Request, p person) {
	requests, err := g.approvalsFor(p)
	list := api.Approvals{Approvals: []api.Approval{}}
	for _, r := range requests {
		if r.State == api.Pending {
			list.Approvals = append(list.Approvals, g.withArguments(r, maxListedArguments))
		}
	}
	writeResult(w, list, err, statusOfDecision(err))
}

func (g *Gateway) showApproval(w http.ResponseWriter, r *http.Request, p person) {
	var a api.Approval
	request, _, err := g.approvalFor(p, pathValue(r, "id"))
	if err == nil {
		a = request.Approval
		a.Arguments, err = g.approvals.Arguments(a.ID)
	}
	writeResult(w, a, err, statusOfDecision(err))
}

func (g *Gateway) decideApproval(approve bool) func(http.ResponseWriter, *http.Request, person) {
	return func(w http.ResponseWriter, r *http.Request, p person) {
		var a api.Approval
		request, err := g.decideAs(p, pathValue(r, "id"), approve)
		if err == nil {
			a = request.Approval
		}
		writeResult(w, a, err, statusOfDecision(err))
	}
}

// countPending returns nil if the store cannot say.
func (g *Gateway) countPending() map[string]int {
	requests, err := g.approvals.List("")
	if err != nil {
		return nil
	}
	counts := map[string]int{}
	for name := range g.current.Load().upstreams {
		counts[name] = 0
	}
	for _, r := range requests {
		if _, known := counts[r.Server]; known && r.State == api.Pending {
			counts[r.Server]++
		}
	}
	return counts
}
