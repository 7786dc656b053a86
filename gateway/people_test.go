package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

type more = map[string]any

// tokenShapes are the ways in which providers name one user in access tokens and in ID tokens.
var tokenShapes = map[string]struct {
	pairwise bool
	access   func(user string) more
	id       func(user, scope string) more
	// remedy is set if the gateway cannot tell the provider's users apart.
	remedy string
}{
	"one sub": {
		access: func(user string) more { return more{"sub": user} },
		id:     func(user, _ string) more { return more{"sub": user} },
	},
	"Okta": {
		access: func(user string) more { return more{"sub": user + "@corp.test", "uid": "00u" + user} },
		id:     func(user, _ string) more { return more{"sub": "00u" + user} },
	},
	"Entra": {
		pairwise: true,
		access:   func(user string) more { return more{"sub": "api-" + user, "oid": "oid-" + user} },
		id: func(user, scope string) more {
			if strings.Contains(scope, "profile") {
				return more{"sub": "console-" + user, "oid": "oid-" + user}
			}
			return more{"sub": "console-" + user}
		},
	},
	"no oid in the ID token": {
		access: func(user string) more { return more{"sub": "api-" + user, "oid": "oid-" + user} },
		id:     func(user, _ string) more { return more{"sub": "console-" + user} },
		remedy: "add profile to auth.console_login.scopes",
	},
	"pairwise and nothing else": {
		pairwise: true,
		access:   func(user string) more { return more{"sub": "api-" + user} },
		id:       func(user, _ string) more { return more{"sub": "console-" + user} },
		remedy:   "subject_claim",
	},
	"a login against an id": {
		access: func(user string) more { return more{"sub": user + "@corp.test"} },
		id:     func(user, _ string) more { return more{"sub": "id-" + user} },
		remedy: "subject_claim",
	},
}

func (r *rig) signIn(user string) (*mcptest.Browser, mcptest.Page) {
	b := mcptest.NewBrowser(r.t, user)
	return b, b.Open(r.front.URL + "/console/sign-in")
}

func TestOnePersonIsKnownUnderBothOfTheirTokens(t *testing.T) {
	t.Parallel()
	for name, shape := range tokenShapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			corp := mcptest.NewProvider(t, mcptest.Habits{Pairwise: shape.pairwise, IDClaims: func(user, scope string) more {
				claims := shape.id(user, scope)
				claims["groups"] = []string{"finance"}
				return claims
			}})
			up := mcptest.Start(t, "http", options{})
			_, personal := protected(t, mcptest.Habits{}, options{})
			r := start(t, `auth: {oidc: [%s], console_login: {issuer: %q, client_id: console}}
mcp_servers:
  strict: {%s, trust: untrusted, approval: {wait: 0, by: approver, approvers: "group:finance"}}
  own: {%[3]s, trust: untrusted, approval: {wait: 0}}
  personal: {%s, oauth: {per_user: true}}`, issuer(corp, ""), corp.URL, up.Config, personal.Config)
			agent := r.connect(client{Header: bearer(corp.Sign(claims{Audience: audience, More: shape.access("alice")}))})
			strict, own := linkIn(agent.Call("strict__write", aWrite)), linkIn(agent.Call("own__write", aWrite))
			connect := linkIn(agent.Call("personal__connect", "{}"))
			alice, alicesInbox := r.signIn("alice")
			bob, bobsInbox := r.signIn("bob")

			equal(t, "she approves her call", alice.Submit(strict+"/approve", formOf(alicesInbox)).Status, http.StatusForbidden)
			equal(t, "the call", agent.Call("strict__write", aWrite).Reason(), "approval_pending")
			equal(t, "he opens her link", bob.Open(connect).Status, http.StatusForbidden)
			byBob := bob.Submit(strict+"/approve", formOf(bobsInbox))
			if shape.remedy != "" {
				equal(t, "he approves her call", byBob.Status, http.StatusForbidden)
				contains(t, "the refusal", byBob.Body, shape.remedy)
				contains(t, "his inbox", bobsInbox.Body, shape.remedy)
				contains(t, "her own link", alice.Open(connect).Body, "subject_claim")
				return
			}
			equal(t, "the call that he approved", agent.Call("strict__write", aWrite).Text(), "ran")
			equal(t, "he approves by: caller", bob.Submit(own+"/approve", formOf(bobsInbox)).Status, http.StatusNotFound)
			equal(t, "she approves by: caller", alice.Submit(own+"/approve", formOf(alicesInbox)).Status, http.StatusOK)
			contains(t, "her own link", alice.Open(connect).Body, "is connected")
			equal(t, "a call with her account", agent.Call("personal__write", aWrite).Text(), "ran")
		})
	}
}

func TestAPersonCannotApproveTheirOwnCallThroughAnotherSource(t *testing.T) {
	t.Parallel()
	v1, v2 := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.NewProvider(t, mcptest.Habits{})
	r := start(t, `auth: {oidc: [%s, %s], api_keys: [{subject: agent, key: agent-key, email: Alice@corp.test}]}
mcp_servers: {up: {%s, trust: untrusted, approval: {wait: 0, by: approver, approvers: "*"}}}`,
		issuer(v1, "v1"), issuer(v2, "v2"), mcptest.Start(t, "http", options{}).Config)
	alice := v2.Sign(claims{Subject: "a2", Audience: audience, Email: "alice@corp.test", More: more{"oid": "1"}})
	bob := v2.Sign(claims{Subject: "a1", Audience: audience, Email: "bob@corp.test", More: more{"oid": "2"}})
	for what, token := range map[string]string{
		"a key with her email": "agent-key",
		"her other issuer":     v1.Sign(claims{Subject: "a1", Audience: audience, More: more{"oid": "1"}}),
	} {
		id := approvalIn(r.connect(client{Header: bearer(token)}).Call("up__write", aWrite))
		equal(t, what+", by her", r.decide(id, "approve", alice), http.StatusForbidden)
		equal(t, what+", by him", r.decide(id, "approve", bob), http.StatusOK)
	}
}

func TestAClaimThatATokenLeavesOutPassesNoRule(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	overage := more{"_claim_names": more{"groups": "src1"}}
	const everyone, write = `, {action: allow}`, `match: up/tools/write`
	for _, c := range []struct {
		rules  string
		claims more
		remedy string // "" if the call runs
	}{
		{`{who: "group:temps", ` + write + `, action: deny}` + everyone, overage, "groups_claim"},
		{`{who: "group:temps", ` + write + `, action: deny}` + everyone, more{"hasgroups": true}, "groups_claim"},
		{`{who: "group:temps", ` + write + `, action: deny}` + everyone, more{"groups": []any{more{"name": "temps"}}}, "list of names"},
		{`{who: "group:temps", ` + write + `, action: approve}` + everyone, overage, "groups_claim"},
		{`{who: "group:temps", when: "has(args.tag)", action: deny}` + everyone, overage, "groups_claim"},
		{`{when: "'temps' in caller.groups", action: deny}` + everyone, overage, "groups_claim"},
		{`{when: "has(args.tag) && 'temps' in caller.groups", action: deny}` + everyone, overage, "groups_claim"},
		{`{when: "has(caller.claims.groups) && 'temps' in caller.claims.groups", action: deny}` + everyone, overage, "groups_claim"},
		{`{when: "!('temps' in caller.groups)", action: allow}`, overage, "groups_claim"},
		{`{who: "group:eng", action: allow}`, overage, "groups_claim"},
		{`{when: "caller.email.endsWith('@temps.test')", action: deny}` + everyone, nil, "email claim"},
		{`{when: "caller.email.endsWith('@temps.test')", action: deny}` + everyone, more{"email": "a@b.test", "email_verified": false}, "email claim"},

		{`{who: "group:temps", ` + write + `, action: deny}` + everyone, nil, ""},
		{`{when: "has(caller.claims.email) && caller.email.endsWith('@temps.test')", action: deny}` + everyone, nil, ""},
		{`{who: "group:temps", match: up/tools/read, action: deny}` + everyone, overage, ""},
		{`{who: "group:temps", when: "has(args.force)", action: deny}` + everyone, overage, ""},
		{`{who: "group:eng", action: allow}, {who: "user:alice", action: allow}`, overage, ""},
		{`{when: "caller.email.endsWith('@corp.test')", action: allow}, {who: "user:alice", action: allow}`, nil, ""},
	} {
		r := start(t, "auth: {oidc: [%s]}\nrules: [%s]\nmcp_servers: {up: {%s, approval: {wait: 0}}}", issuer(corp, ""), c.rules, up.Config)
		before := calls(up)
		got := r.connect(client{Header: bearer(corp.Sign(claims{Subject: "alice", Audience: audience, More: c.claims}))}).Call("up__write", aWrite)
		what := c.rules + " with " + quote(c.claims)
		if c.remedy == "" {
			equal(t, what, got.Text(), "ran")
		} else {
			equal(t, what, got.Reason(), "denied")
			contains(t, what, got.Text(), c.remedy)
			equal(t, what+": calls upstream", calls(up), before)
		}
		r.stop()
	}
}

func TestAUserWhoseGroupsAreLeftOutSeesNothingThatAGroupIsDenied(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, `auth: {oidc: [%s]}
rules: [{who: "group:temps", match: [up/tools/write, "up/resources/*"], action: deny}, {action: allow}]
mcp_servers: {up: {%s}, told: {%[2]s, identity_header: {name: X-Groups, value_from: groups}}}`, issuer(corp, ""), up.Config)
	contains(t, "a user with no groups", strings.Join(r.connect(client{Header: bearer(tokenOf(corp, "bob"))}).Names(), " "), "up__write")
	c := r.connect(client{Modern: true, Header: bearer(corp.Sign(claims{Subject: "alice", Audience: audience, More: more{"hasgroups": true}}))})
	lacks(t, "her list", strings.Join(c.Names(), " "), "up__write")
	equal(t, "her read", read(c, "up+file:///a").Reason(), "denied")
	equal(t, "a server that is told her groups", c.Call("told__write", aWrite).Reason(), "denied")
	equal(t, "calls upstream", calls(up), 0)
	contains(t, "her instructions", c.Request("server/discover", "{}").Body, "groups_claim")
}

func TestTheConsolesIDTokenIsNoAccessToken(t *testing.T) {
	t.Parallel()
	corp := mcptest.NewProvider(t, mcptest.Habits{})
	const config = "auth: {oidc: [{issuer: %q, audience: [app, other]}], console_login: {issuer: %[1]q, client_id: %s}}"
	r := start(t, config, corp.URL, "app")
	status := func(token string) int {
		return r.connect(client{Modern: true, Header: bearer(token)}).Request("tools/list", "{}").Status
	}
	for _, c := range []struct {
		claims more
		status int
	}{
		{more{"aud": "app", "nonce": "n"}, http.StatusUnauthorized},
		{more{"aud": "app", "at_hash": "h"}, http.StatusUnauthorized},
		{more{"aud": "other", "azp": "app", "nonce": "n"}, http.StatusUnauthorized},
		{more{"aud": "app"}, http.StatusOK},
		{more{"aud": "app", "nonce": "n", "typ": "Bearer"}, http.StatusOK},
		{more{"aud": "other", "nonce": "n"}, http.StatusOK},
	} {
		equal(t, quote(c.claims), status(corp.Sign(claims{Subject: "alice", More: c.claims})), c.status)
	}
	remembered := corp.Sign(claims{Subject: "alice", Audience: "other", Nonce: "n"})
	equal(t, "before its client is the console's", status(remembered), http.StatusOK)
	equal(t, "reload", r.reload(config, corp.URL, "other"), nil)
	equal(t, "afterwards", status(remembered), http.StatusUnauthorized)
}
