package gateway_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

type claims = mcptest.Claims

const audience = "https://gateway.test/mcp"

func issuer(p *mcptest.Provider, name string) string {
	return fmt.Sprintf("{issuer: %q, name: %q, audience: %q}", p.URL, name, audience)
}

func tokenOf(p *mcptest.Provider, subject string) string {
	return p.Sign(claims{Subject: subject, Audience: audience})
}

func TestABadTokenGetsTheChallengeAndReachesNoUpstream(t *testing.T) {
	t.Parallel()
	p, stranger, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, "auth: {oidc: [%s]}\nmcp_servers: {up: {%s}}", issuer(p, ""), up.Config)
	good := tokenOf(p, "alice")
	parts := strings.Split(good, ".")
	metadata := r.front.URL + "/.well-known/oauth-protected-resource/mcp"
	for what, token := range map[string]string{
		"missing":        "",
		"expired":        p.Sign(claims{Subject: "alice", Audience: audience, Expiry: time.Now().Unix() - 1}),
		"wrong audience": p.Sign(claims{Subject: "alice", Audience: "https://other.test"}),
		"unsigned":       base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"altered":        parts[0] + "." + strings.Split(tokenOf(p, "bob"), ".")[1] + "." + parts[2],
		"another issuer": tokenOf(stranger, "alice"),
		"another's key":  stranger.Sign(claims{Issuer: p.URL, Subject: "alice", Audience: audience}),
		"reserved name":  tokenOf(p, "mcp-gateway"),
		"two lines":      tokenOf(p, "a\r\nX-Admin: 1"),
	} {
		c := r.connect(client{Modern: true, Header: bearer(token)})
		if token == "" {
			c.Header = nil
		}
		got := c.Call("up__write", "{}")
		equal(t, what, got.Status, http.StatusUnauthorized)
		contains(t, what, got.Header.Get("WWW-Authenticate"), "Bearer ", `resource_metadata="`+metadata+`"`)
		equal(t, what+" is called invalid", strings.Contains(got.Header.Get("WWW-Authenticate"), "invalid_token"), token != "")
	}
	equal(t, "calls upstream", len(up.Received("tools/call")), 0)
	equal(t, "a good token", r.connect(client{Header: bearer(good)}).Call("up__write", `{"tag":"ran"}`).Text(), "ran")
	contains(t, "the metadata", mcptest.NewBrowser(t, "").Open(metadata).Body, `"resource":"`+r.url+`"`, p.URL)
}

func TestAnIssuerMayBeDownAtStartAndRotateItsKey(t *testing.T) {
	t.Parallel()
	p := mcptest.NewProvider(t, mcptest.Habits{Down: true})
	r := start(t, "auth: {oidc: [%s], api_keys: [{subject: ci, key: ci-key}]}", issuer(p, "corp"))
	status := func(token string) int {
		return r.connect(client{Modern: true, Header: bearer(token)}).Request("tools/list", "{}").Status
	}
	first := tokenOf(p, "alice")
	equal(t, "while it is down", status(first), http.StatusServiceUnavailable)
	equal(t, "a key meanwhile", status("ci-key"), http.StatusOK)
	p.Behave(mcptest.Habits{})
	equal(t, "once it is up", status(first), http.StatusOK)
	withdrawn := tokenOf(p, "bob")
	p.Rotate()
	equal(t, "the new key", status(tokenOf(p, "alice")), http.StatusOK)
	equal(t, "the withdrawn key", status(withdrawn), http.StatusUnauthorized)
	p.Behave(mcptest.Habits{Down: true})
	equal(t, "a token that was verified before", status(first), http.StatusOK)
}

func TestASessionOutlivesItsTokenAndBelongsToOneSourcesUser(t *testing.T) {
	t.Parallel()
	corp, partner, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, "auth: {oidc: [%s, %s], api_keys: [{subject: bob, key: bob-key}]}\nmcp_servers: {up: {%s}}", issuer(corp, "corp"), issuer(partner, "partner"), up.Config)
	c := r.connect(client{Header: bearer(tokenOf(corp, "bob"))})
	c.Call("up__state", `{"set":"kept"}`)
	c.Header = bearer(corp.Sign(claims{Subject: "bob", Audience: audience, Expiry: time.Now().Unix() + 3}))
	stream := c.Listen("")
	<-stream.Done
	equal(t, "the expired token", c.Request("ping", "{}").Status, http.StatusUnauthorized)
	c.Header = bearer(tokenOf(corp, "bob"))
	equal(t, "the next token", c.Call("up__state", "{}").Text(), "kept")
	for _, other := range []string{tokenOf(partner, "bob"), "bob-key"} {
		c.Header = bearer(other)
		equal(t, "another source's bob", c.Request("ping", "{}").Status, http.StatusNotFound)
	}
}

func TestIdentityHeadersAreSetForEachRequestAndNeverByTheClient(t *testing.T) {
	eachPairing(t, func(t *testing.T, pair pairing) {
		p, up := mcptest.NewProvider(t, mcptest.Habits{}), pair.upstream(t, options{})
		r := start(t, `auth: {oidc: [%s]}
views: {work: {}}
mcp_servers:
  up: {%s, isolation: shared, forward_headers: [X-Trace], headers: {X-Fixed: config}, identity_header: [
    {name: X-User, value_from: subject}, {name: X-Email, value_from: email}, {name: X-Groups, value_from: groups}, {name: X-View, value_from: profile},
    {name: X-Team, value_from: claim, value: team}, {name: X-Static, value: text}, {name: X-Fixed, value_from: subject}, {name: X-Proof, value_from: jwt}]}`,
			issuer(p, "corp"), up.Config)
		r.url += "/work"
		for _, caller := range []claims{{Subject: "alice", Email: "a@corp.test", Team: "blue", Groups: []string{"eng", "a,b"}}, {Subject: "bob", Team: "x\r\nX-Admin: 1"}} {
			caller.Audience = audience
			header := bearer(p.Sign(caller))
			for _, name := range []string{"X-User", "X-Email", "X-Trace", "X-Other", "Cookie"} {
				header.Set(name, "from-client")
			}
			r.connect(client{Modern: pair.newClient, Header: header}).Call("up__echo", "{}")
		}
		seen := func(entry mcptest.Entry) (values []string) {
			for _, name := range strings.Fields("X-User X-Email X-Groups X-View X-Team X-Static X-Fixed X-Trace X-Other Cookie Authorization X-Admin") {
				values = append(values, entry.Header.Get(name))
			}
			return values
		}
		calls := awaitReceived(t, up, "tools/call", 2)
		equal(t, "alice", seen(calls[0]), []string{"corp/alice", "a@corp.test", "corp/eng,corp%2Fa%2Cb", "work", "blue", "text", "config", "from-client", "", "", "", ""})
		equal(t, "bob", seen(calls[1]), []string{"corp/bob", "", "", "work", "=?base64?eA0KWC1BZG1pbjogMQ==?=", "text", "config", "from-client", "", "", "", ""})
		equal(t, "discovery", up.Received("tools/list")[0].Header.Get("X-User"), "mcp-gateway")

		var keys jose.JSONWebKey
		var proof jwt.Claims
		_ = keys.UnmarshalJSON([]byte(at(mcptest.NewBrowser(t, "").Open(r.front.URL+"/.well-known/jwks.json").Body, "keys", "0")))
		parsed, err := jwt.ParseSigned(calls[1].Header.Get("X-Proof"), []jose.SignatureAlgorithm{jose.ES256})
		if err != nil || parsed.Claims(keys, &proof) != nil || !keys.IsPublic() {
			t.Fatalf("the proof does not verify with the published key: %v", err)
		}
		equal(t, "the proof", proof.Validate(jwt.Expected{Subject: "corp/bob", AnyAudience: []string{up.URL}}), nil)
		equal(t, "its life", proof.Expiry.Time().Sub(proof.IssuedAt.Time()), 5*time.Minute)
	}, "http", "sse")
}

func TestASubscriptionHasTheRightsOfTheTokenThatListens(t *testing.T) {
	t.Parallel()
	p, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, `auth: {oidc: [%s]}
rules: [{who: "group:hr", action: allow}, {match: [up/tools/*, "up/resources/file:///b"], action: allow}]
mcp_servers: {up: {%s}}`, issuer(p, ""), up.Config)
	c := r.connect(client{Header: bearer(p.Sign(claims{Subject: "bob", Audience: audience, Groups: []string{"hr"}}))})
	for _, uri := range []string{"a", "b"} {
		equal(t, "subscribing", c.Request("resources/subscribe", `{"uri":"up+file:///`+uri+`"}`).Code(), 0)
	}
	c.Header = bearer(tokenOf(p, "bob"))
	stream := c.Listen("")
	c.Call("up__touch", `{"uri":"file:///a"}`)
	c.Call("up__touch", `{"uri":"file:///b"}`)
	contains(t, "the first update", stream.Await("notifications/resources/updated"), "file:///b")
}
