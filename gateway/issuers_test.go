package gateway_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func (r *rig) listWith(token string) response {
	return r.connect(client{Modern: true, Header: bearer(token)}).Request("tools/list", "{}")
}

func (r *rig) refusals() string {
	_, body := r.api(http.MethodGet, "audit", adminToken)
	return strings.ReplaceAll(body, `\"`, `"`)
}

func writeFile(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestRequiredScopesAreFoundInScopeScpOrRoles(t *testing.T) {
	t.Parallel()
	p := mcptest.NewProvider(t, mcptest.Habits{})
	r := start(t, "auth: {oidc: [{issuer: %q, audience: %q, required_scopes: [mcp, tools], scopes: ['api://app/mcp']}]}", p.URL, audience)
	for _, test := range []struct {
		claims map[string]any
		want   int
	}{
		{map[string]any{"scope": "openid tools mcp"}, 200},
		{map[string]any{"scp": []string{"mcp", "tools"}}, 200},
		{map[string]any{"scp": "mcp", "roles": []string{"tools"}}, 200},
		{map[string]any{"roles": []string{"mcp tools"}}, 403},
		{map[string]any{"scope": "mcp tools.read"}, 403},
		{nil, 403},
	} {
		got := r.listWith(p.Sign(claims{Subject: "ann", Audience: audience, More: test.claims}))
		equal(t, fmt.Sprint(test.claims), got.Status, test.want)
		if test.want == http.StatusForbidden {
			contains(t, "the challenge", got.Header.Get("WWW-Authenticate"),
				`error="insufficient_scope"`, `scope="api://app/mcp tools"`, "resource_metadata=")
		}
	}
	status, _ := r.api(http.MethodGet, "approvals", tokenOf(p, "ann"))
	equal(t, "the API", status, http.StatusForbidden)
	equal(t, "the metric", r.metric("auth_failures_total", "forbidden"), 4)
}

func TestRequireDecidesWhoComesInAndFailsClosed(t *testing.T) {
	t.Parallel()
	domainOf := map[string]map[string]any{"ann": {"hd": "example.com"}, "eve": {"hd": "elsewhere.test"}}
	p := mcptest.NewProvider(t, mcptest.Habits{IDClaims: func(user, _ string) map[string]any { return domainOf[user] }})
	const text = "auth: {oidc: [{issuer: %[1]q, audience: %[2]q, require: 'caller.claims.hd == %[3]q'}], console_login: {issuer: %[1]q, client_id: gw}}"
	r := start(t, text, p.URL, audience, "example.com")
	token := func(user string) string {
		return p.Sign(claims{Subject: user, Audience: audience, More: domainOf[user]})
	}
	for user, want := range map[string]int{"ann": 200, "eve": 403, "nodomain": 403} {
		got := r.listWith(token(user))
		equal(t, user, got.Status, want)
		equal(t, user+"'s challenge, which would only start another login", got.Header.Get("WWW-Authenticate"), "")
		equal(t, user+" at the console", mcptest.NewBrowser(t, user).Open(r.front.URL+"/console/sign-in").Status, want)
	}
	contains(t, "the audit trail", r.refusals(), "eve: this account may not use the gateway", "lacks a claim")

	stream := r.connect(client{Header: bearer(token("ann"))}).Listen("")
	check(t, r.reload(text, p.URL, audience, "elsewhere.test"))
	<-stream.Done
	equal(t, "after a reload", r.listWith(token("ann")).Status, http.StatusForbidden)
}

func TestARefusedTokensAuditLineSaysWhatCameAndWhatWasExpected(t *testing.T) {
	t.Parallel()
	p := mcptest.NewProvider(t, mcptest.Habits{})
	r := start(t, "auth: {oidc: [%s]}", issuer(p, ""))
	wrongAudience := r.listWith(p.Sign(claims{Subject: "ann", Audience: "a-clients-guid"}))
	lacks(t, "what the client is told", wrongAudience.Body, audience)
	r.listWith(p.Sign(claims{Issuer: "https://sts.windows.net/t/", Subject: "ann", Audience: strings.Repeat("x", 5000)}))
	expected := fmt.Sprintf(`expected issuer %q and audience [%q]`, p.URL, audience)
	contains(t, "the audit trail", r.refusals(),
		fmt.Sprintf(`it has issuer %q and audience ["a-clients-guid"]; %s`, p.URL, expected),
		`it has issuer "https://sts.windows.net/t/"`, "requestedAccessTokenVersion")
	lacks(t, "the audit trail", r.refusals(), strings.Repeat("x", 201))
}

func TestATokenWithNoAudienceIsKnownByItsClient(t *testing.T) {
	t.Parallel()
	p := mcptest.NewProvider(t, mcptest.Habits{})
	r := start(t, "auth: {oidc: [{issuer: %q, audience: our-client}]}", p.URL)
	for _, test := range []struct {
		claims map[string]any
		want   int
	}{
		{map[string]any{"aud": []string{}, "client_id": "our-client"}, 200},
		{map[string]any{"aud": []string{}, "client_id": "another"}, 401},
		{map[string]any{"aud": "another-service", "client_id": "our-client"}, 401},
		{map[string]any{"aud": []string{}}, 401},
	} {
		equal(t, fmt.Sprint(test.claims), r.listWith(p.Sign(claims{Subject: "robot", More: test.claims})).Status, test.want)
	}
}

func TestAnIssuersKeysAreFoundWhereverItKeepsThem(t *testing.T) {
	t.Parallel()
	p := mcptest.NewProvider(t, mcptest.Habits{})
	keys := mcptest.NewBrowser(t, "").Open(p.URL + "/keys").Body
	// Like a cluster's API server, it has a CA of its own, and wants a token under /cluster.
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "https://" + r.Host
		describe := func(issuer, keys string) { fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, issuer, base+keys) }
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, "/cluster") && r.Header.Get("Authorization") != "Bearer the-pods-token":
			w.WriteHeader(http.StatusForbidden)
		case strings.HasSuffix(path, "/keys"):
			_, _ = io.WriteString(w, keys)
		case path == "/cluster/.well-known/openid-configuration":
			describe(base+"/cluster", "/cluster/keys")
		case path == "/.well-known/oauth-authorization-server/rfc8414":
			describe(base+"/rfc8414", "/keys")
		case path == "/common/.well-known/openid-configuration":
			describe(base+"/{tenantid}", "/keys")
		case path == "/alias/.well-known/openid-configuration":
			describe(base+"/real", "/keys")
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	ca := "ca_file: " + quote(writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))

	for _, test := range []struct{ issuer, keys, remedy string }{
		{server.URL + "/rfc8414", ca, ""},
		{server.URL + "/cluster", ca + ", token_file: " + quote(writeFile(t, "the-pods-token\n")), ""},
		{server.URL + "/alias", ca + ", jwks_url: " + quote(server.URL+"/keys"), ""},
		{"kubernetes/serviceaccount", "jwks_file: " + quote(writeFile(t, keys)), ""},
		{server.URL + "/rfc8414", "", "ca_file"},
		{server.URL + "/cluster", ca, "token_file"},
		{server.URL + "/alias", ca, "/real"},
		{server.URL + "/common", ca, "your tenant's id"},
		{server.URL + "/nothing", ca, "404"},
		{"corp", "jwks_file: " + quote(writeFile(t, "-----BEGIN PUBLIC KEY-----")), "is not a key set"},
	} {
		t.Run(test.remedy, func(t *testing.T) {
			t.Parallel()
			r := start(t, "auth: {oidc: [{issuer: %q, audience: %q, %s}]}", test.issuer, audience, test.keys)
			got := r.listWith(p.Sign(claims{Issuer: test.issuer, Subject: "ann", Audience: audience}))
			if test.remedy == "" {
				equal(t, test.issuer, got.Status, http.StatusOK)
				return
			}
			equal(t, test.issuer, got.Status, http.StatusServiceUnavailable)
			contains(t, "the log", r.logged(), test.remedy)
		})
	}
}
