package endpoint

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/input"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/views"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file decides whether a request may be sent: after its routing, and again at the last moment.

// authorize refuses the call, or notes why it needs approval.
func (c *call) authorize() error {
	var err error
	c.gate, err = decide(c.x.client.Access, &c.target, c.outgoing.Message, c.builtin)
	if err != nil || c.target.Entry == nil {
		return err
	}
	return c.checkParamHeaders(c.target.Entry.HeaderParams)
}

// decide holds a request to the pins, the rules and the trust tier, and returns why it
// needs approval, if it does. Routing has seen to it that the target is visible.
func decide(access *auth.Access, t *routing.Target, m *wire.Message, builtin string) (gate approvals.Gate, _ error) {
	runs := runsSomething(m.Method)
	switch {
	case t.Entry != nil && t.Entry.Quarantine != nil:
		return approvals.Gate{}, fault.New(fault.Quarantined, "The tool %s is in quarantine until an operator has reviewed its definition. "+
			"Nothing was sent. Do not retry; tell the user.", t.PublicName).Because(t.Entry.Quarantine.Reason)
	case t.Kind == relay.Prompts && !runs && !access.Completes(t.Server.Name, t.UpstreamName, m.Params.Get("context").Get("arguments")):
		return approvals.Gate{}, fault.New(fault.Denied, "The gateway's rules do not allow this prompt with these arguments. Nothing was sent.")
	case builtin == views.CallReadOnlyTool && !t.ReadOnly:
		return approvals.Gate{}, fault.New(fault.Denied, "The tool %s is not read-only. Nothing was sent. Call it with call_tool.", t.PublicName)
	case !runs || t.IsConnectTool():
		return approvals.Gate{}, nil
	case t.Entry != nil && t.Entry.Gate != "":
		gate = approvals.Gate{Reason: t.Entry.Gate, AllowsStanding: true}
	}
	gatedByRule, err := access.Allows(t.Server.Name, t.Kind, t.UpstreamName, argumentsFor(t.Kind, m))
	if err != nil {
		return approvals.Gate{}, err
	}
	if gatedByRule {
		gate = approvals.Gate{Reason: cmp.Or(gate.Reason, "a rule asks for it")}
	}
	if gate.Reason == "" {
		return approvals.Gate{}, nil
	}
	// The approver and the upstream must read the same arguments.
	if name, clashes := m.Params.Get("arguments").Clash(nil); clashes {
		return approvals.Gate{}, wire.Errorf(mcp.INVALID_PARAMS, "in the arguments, %.200v", wire.AmbiguityError(name))
	}
	return gate, nil
}

// checkParamHeaders compares a tool's Mcp-Param- headers with the arguments that the client sent.
func (c *call) checkParamHeaders(bindings []mcp.ParamHeaderBinding) error {
	for _, binding := range bindings {
		argument := c.incoming.Params.Get("arguments")
		for _, step := range binding.Path {
			if err := unambiguous(argument, step); err != nil {
				return wire.Errorf(mcp.INVALID_PARAMS, "%v", err)
			}
			argument = argument.Get(step)
		}
	}
	if !c.x.client.Modern || len(bindings) == 0 || c.builtin != "" {
		return nil
	}
	var repeated error
	lookUp := func(name string) (string, bool) {
		values := c.x.r.Header[http.CanonicalHeaderKey(name)]
		if len(values) == 0 {
			return "", false
		}
		if len(values) > 1 {
			repeated = mcp.HeaderMismatchError{Header: name, Reason: "it appears twice"}
		}
		return values[0], true
	}
	mismatch := mcp.ValidateParamHeadersWithBindings(lookUp, bindings, c.incoming.Params.Raw())
	if err := cmp.Or(mismatch, repeated); err != nil {
		return wire.Errorf(mcp.HEADER_MISMATCH, "%v", err)
	}
	return nil
}

// finalCheck is what must hold just before a request is sent. By then the request may have waited for
// a person, a queue or a connect, and an upstream that has just started may list other tools.
// It shares nothing with its exchange, since a held call is sent from another goroutine and can outlive that.
type finalCheck struct {
	snapshots *snapshot.Publisher
	client    client.Client
	// routed is the snapshot in which the request was authorized, or nil if that no longer says anything.
	routed  *snapshot.Snapshot
	target  routing.Target
	request request
	builtin string
	ticket  *approvals.Ticket
	// laterRound is set if the upstream has already had the call's first round.
	laterRound bool
}

// run checks again if anything may have changed, and then spends the approval.
func (f *finalCheck) run() error {
	if f.ticket != nil || f.routed == nil || f.hasExpired() || !f.snapshots.IsUpToDate(f.routed, f.target.Server) {
		if err := f.decideAgain(); err != nil {
			return err
		}
	}
	if f.ticket == nil {
		return nil
	}
	err := f.ticket.Spend()
	if errors.Is(err, approvals.ErrRoundUsed) {
		return input.BadState(err)
	}
	return err
}

// Check ends the wait in a queue of a call whose credential has been revoked.
func (f *finalCheck) Check() error { return checkRevoked(f.snapshots, &f.client) }

// hasExpired spares the later rounds of a plain call, for which a person may have outwaited the token.
func (f *finalCheck) hasExpired() bool {
	expiry := f.client.Caller.Expiry
	return (!f.laterRound || f.ticket != nil) && !expiry.IsZero() && time.Now().After(expiry)
}

// decideAgain decides the request from the present credentials, rules, lists and pins.
func (f *finalCheck) decideAgain() error {
	before := &f.target
	if f.ticket != nil && before.Server.Config.Pin {
		if _, err := f.snapshots.Pins.Read(before.Server.Name); err != nil {
			return fault.StoreDown(err)
		}
	}
	c, current := f.present()
	if c.Access == nil || f.hasExpired() {
		return credentialEnded()
	}
	if routing.IsTaskMethod(f.request.Method) {
		_, err := routing.FindTask(current, &c, before.PublicName)
		return err
	}
	changed := targetChanged(before, f.laterRound)
	if successor := current.Server(before.Server.Name); successor != nil && successor.Identity != before.Server.Identity {
		return changed
	}
	now, found := routing.Find(current, c.Access, before.Kind, before.PublicName)
	if !found || now.Server.Name != before.Server.Name || now.UpstreamName != before.UpstreamName {
		return routing.NotFound(&c, f.request.Method, before.Kind, before.PublicName)
	}
	gate, err := decide(c.Access, &now, f.request.Message, f.builtin)
	switch {
	case err != nil:
		return err
	case f.ticket != nil && !f.ticket.IsFor(gatedCall(&c, current, &now, &f.request, gate)):
		return changed
	case f.ticket == nil && (gate.Reason != "" || (before.ReadOnly && !now.ReadOnly)): // a read may be sent twice
		return changed
	}
	return nil
}

// present returns the client under the newest config, and a snapshot with the target's present lists and pins.
// The call may be holding a session's turn, so this does not wait for those to be published.
func (f *finalCheck) present() (client.Client, *snapshot.Snapshot) {
	for {
		c, current := f.client.Refresh(f.snapshots)
		current = f.snapshots.WithPresentLists(current, f.target.Server.Name)
		if current.Generation == f.snapshots.Current().Generation {
			return c, current
		}
	}
}

func credentialEnded() error {
	return fault.New(fault.Denied, "The client's credential is no longer valid. Nothing was sent. "+
		"Sign in again, then repeat the call.")
}

// checkRevoked is for a call that waits. Whatever else can change meanwhile is left to its finalCheck.
func checkRevoked(snapshots *snapshot.Publisher, c *client.Client) error {
	if snapshots.Revocations.Covers(c.Caller) {
		return credentialEnded()
	}
	return nil
}

// targetChanged is for a call whose tool or upstream is no longer the one that it began with.
func targetChanged(t *routing.Target, laterRound bool) error {
	sent := "Nothing was sent."
	if laterRound {
		sent = "The call was not finished."
	}
	return fault.New(fault.Unavailable, "%s or its server has just changed. %s Make the call again from the start.",
		t.PublicName, sent).After(time.Second)
}
