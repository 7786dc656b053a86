package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file decides whether a request may be sent: after its routing, and again at the last moment.

// authorize holds a request to the pins, the rules and the trust tier, and returns why
// it needs approval, if it does. Routing has seen to it that the target is visible.
func (x *exchange) authorize(t target, params wire.Value) (gate string, _ error) {
	switch e := t.entry; {
	case e != nil && e.Quarantine != nil:
		return "", fault.New(fault.Quarantined, "The tool %s is in quarantine until an operator has reviewed its definition. Nothing was sent. Do not retry; tell the user.", t.shown).
			Because(e.Quarantine.Reason)
	case t.kind == relay.Prompts && !x.runsSomething() && !x.access.Completes(t.server.name, t.own, params.Get("context").Get("arguments")):
		return "", fault.New(fault.Denied, "The gateway's rules do not allow this prompt with these arguments. Nothing was sent.")
	case x.builtin == "call_read_only_tool" && !t.readOnly:
		return "", fault.New(fault.Denied, "The tool %s is not read-only. Nothing was sent. Call it with call_tool.", t.shown)
	case !x.runsSomething() || (e != nil && e.Connect):
		return "", nil
	case e != nil:
		gate = e.Gate
	}
	gated, err := x.access.Allows(t.server.name, t.kind, t.own, argumentsOf(t, params))
	if gated && gate == "" {
		gate = "a rule asks for it"
	}
	if err == nil && gate != "" {
		if name, clashes := params.Get("arguments").Clash(nil); clashes {
			err = wire.Errorf(mcp.INVALID_PARAMS, "in the arguments, %.200v", wire.AmbiguityError(name))
		}
	}
	return gate, err
}

// argumentsOf gives a read none, whatever the client adds.
func argumentsOf(t target, params wire.Value) wire.Value {
	if t.kind == relay.Resources {
		return wire.Value{}
	}
	return params.Get("arguments")
}

// binding is all that an approval is tied to.
func (x *exchange) binding(t target) approvals.Binding {
	s, definition := t.server.cfg, [sha256.Size]byte{}
	if t.entry != nil {
		definition = wire.Trusted(t.entry.Encoded(catalog.Form{Modern: true})).Digest()
	}
	call := []string{
		x.caller.ID(), x.message.Method, t.server.name, t.own, hex.EncodeToString(definition[:]),
		digestOf(x.message.Params.Get("arguments")), s.Approval.By,
	}
	digest := func(upstream ...string) string {
		sum := sha256.Sum256(wire.Encode(slices.Concat(call, upstream)))
		return hex.EncodeToString(sum[:])
	}
	return approvals.Binding{
		Call:  digest(t.server.identity),
		Key:   digest(append([]string{s.URL, s.Command, s.Cwd}, s.Args...)...),
		Since: t.server.identitySince,
	}
}

// lastCheck is what must hold just before the request is sent. By then it may have waited
// for a person, a queue or a connect, and an upstream that has just started may list other tools.
func (x *exchange) lastCheck() error {
	if x.pass != nil || x.rerouted || x.hasExpired() || !x.isUpToDate(x.snapshot) {
		y := *x
		if err := y.recheck(); err != nil {
			return err
		}
	}
	// A second try is of a request that provably did not run, and spends nothing more.
	if x.pass == nil || x.spentOnThisSend {
		return nil
	}
	x.spentOnThisSend = true
	return x.spend()
}

// hasExpired spares the later rounds of a plain call, for which a person may have outwaited the token.
func (x *exchange) hasExpired() bool {
	return (x.sends == 0 || x.pass != nil) && !x.caller.Expiry.IsZero() && time.Now().After(x.caller.Expiry)
}

// isUpToDate reports whether a snapshot has the present config, and the target's upstream as it is now.
func (x *exchange) isUpToDate(s *snapshot) bool {
	u := x.target.server
	lists, _ := u.Lists()
	return s.generation == x.g.current.Load().generation && s.catalog.IsFrom(u.name, lists, x.g.pins.Known(u.name))
}

// recheck decides the request again, from the present credentials, rules, lists and pins.
func (x *exchange) recheck() error {
	before := x.target
	if x.pass != nil && before.server.cfg.Pin {
		if _, err := x.g.pins.Read(before.server.name); err != nil {
			return storeDown(err)
		}
	}
	if x.refresh(); !x.isUpToDate(x.snapshot) {
		x.g.republish()
		x.refresh()
	}
	if x.access == nil || x.hasExpired() {
		return fault.New(fault.Denied, "The client's credential is no longer valid. Nothing was sent. Sign in again, then repeat the call.")
	}
	if isTaskMethod(mcp.MCPMethod(x.message.Method)) {
		_, err := x.unsealTask(before.shown)
		return err
	}
	now, found := x.lookUp(before.kind, before.shown)
	if !found || now.server.name != before.server.name || now.own != before.own {
		return x.notFound(before.kind, before.shown)
	}
	gate, err := x.authorize(now, x.message.Params)
	changed := gate != "" || (before.readOnly && !now.readOnly) // a read may be sent twice
	if x.pass != nil {
		changed = !x.pass.covers(x.binding(now)) || now.server.identity != before.server.identity
	}
	if err == nil && changed {
		err = fault.New(fault.Unavailable, "%s or its server has just changed. Nothing was sent. Make the call again from the start.", before.shown).After(time.Second)
	}
	return err
}
