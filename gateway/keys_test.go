package gateway_test

import (
	"crypto/sha256"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// This file has the config keys and options that no larger story uses.

func TestACallerIsDescribedByTheirEntryOrByTheChosenClaims(t *testing.T) {
	t.Parallel()
	p, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, `auth:
  api_keys: [{subject: alice, key_sha256: "%x", email: a@corp.test}]
  oidc: [{issuer: %q, name: corp, audience: %q, subject_claim: email, groups_claim: team}]
mcp_servers: {up: {%s, identity_header: [{name: X-User, value_from: subject}, {name: X-Email, value_from: email}, {name: X-Groups, value_from: groups}]}}`,
		sha256.Sum256([]byte("alice-key")), p.URL, audience, up.Config)
	for _, token := range []string{"alice-key", p.Sign(claims{Subject: "17", Email: "b@corp.test", Team: "blue", Groups: []string{"eng"}, Audience: audience})} {
		r.connect(client{Header: bearer(token)}).Call("up__echo", "{}")
	}
	calls := awaitReceived(t, up, "tools/call", 2)
	equal(t, "headers", []string{calls[0].Header.Get("X-Email"), calls[1].Header.Get("X-User"), calls[1].Header.Get("X-Groups")}, []string{"a@corp.test", "corp/b@corp.test", "corp/blue"})
}

func TestTheClientKeysShapeTheRegistrationAndTheLogin(t *testing.T) {
	t.Parallel()
	begin := func(keys string) (*mcptest.Provider, url.Values) {
		p, up := protected(t, mcptest.Habits{}, options{})
		_, begun := front(t, up, "oauth: {"+keys+"}").api(http.MethodPost, "servers/up/login", adminToken)
		address, _ := url.Parse(textAt(begun, "url"))
		return p, address.Query()
	}
	p, query := begin("client_name: Acme, application_type: web, token_endpoint_auth_method: client_secret_post, redirect_host: localhost, redirect_port: 8765, allow_private: true")
	contains(t, "the redirect", query.Get("redirect_uri"), "http://localhost:8765/")
	contains(t, "the registration", p.Requests("registration")[0].Get("metadata"), `"client_name":"Acme"`, `"application_type":"web"`, `"client_secret_post"`)
	_, query = begin("client_metadata_url: 'https://acme.test/client.json', redirect_uri: 'https://acme.test/back'")
	equal(t, "with a document", []string{query.Get("client_id"), query.Get("redirect_uri")}, []string{"https://acme.test/client.json", "https://acme.test/back"})
}

func TestAPrivateKeySignsTheClientsAssertion(t *testing.T) {
	t.Parallel()
	p, up := protected(t, mcptest.Habits{}, options{})
	key := mcptest.NewCertificate(t)
	c := front(t, up, "oauth: {grant: client_credentials, client_id: c, private_key: "+quote(key.BothFile)+"}").connect(client{})
	equal(t, "a call", c.Call("up__read", `{"tag":"ran"}`).Text(), "ran")
	var asserted jwt.Claims
	parsed, err := jwt.ParseSigned(p.Requests("client_credentials")[0].Get("client_assertion"), []jose.SignatureAlgorithm{jose.EdDSA})
	if err != nil || parsed.Claims(key.Pair.Leaf.PublicKey, &asserted) != nil {
		t.Fatalf("it does not verify: %v", err)
	}
	equal(t, "its claims", asserted.Validate(jwt.Expected{Issuer: "c", Subject: "c", AnyAudience: []string{p.URL}}), nil)
}

func TestAUsersOwnCatalogIsListedAsThatUser(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, twoUsers+"mcp_servers: {up: {%s, catalog: user, identity_header: [{name: X-User, value_from: subject}]}}", up.Config)
	contains(t, "her tools", strings.Join(r.as("alice", true).Names(), " "), "up__echo")
	for _, list := range awaitReceived(t, up, "tools/list", 1) {
		equal(t, "who lists", list.Header.Get("X-User"), "alice")
	}
}

func TestAChildsEnvFileItsToolLimitAndItsSamplingLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, "limits: {tools_per_server: 2}\naudit: {path: %q}\nmcp_servers: {up: {%s, env_file: %q, sampling: {log_level: warning}}}", filepath.Join(dir, "trail"),
		mcptest.Start(t, "stdio", options{Tools: tools("process", "ask", "third")}).Config, mcptest.WriteFile(t, dir, "env", "COLOUR=blue\n"))
	c := r.connect(client{Capabilities: `{"sampling":{}}`, Answer: parrot})
	equal(t, "its tools", c.Names(), []string{"up__process", "up__ask"})
	contains(t, "its variables", strings.Join(processOf(t, c, "up__process").Env, " "), "COLOUR=blue")
	c.Call("up__ask", asking(sample))
	contains(t, "the log", r.logged(), `level=WARN msg="sampling request"`)
	r.stop()
	trail, _ := os.ReadFile(filepath.Join(dir, "trail"))
	contains(t, "the trail", string(trail), `"process"`)
}

func TestAHopGoesToTheAdvertisedAddressOnce(t *testing.T) {
	t.Parallel()
	v, up, door := mcptest.StartValkey(t), mcptest.Start(t, "stdio", options{}), httptest.NewUnstartedServer(nil)
	const config = "listen: 127.0.0.1:0\nsecret_keys: %s\nstore: {url: %q, advertise: %q}\nmcp_servers: {up: {%s}}"
	owner := start(t, config, strings.Repeat("k", 32), v.URL, door.Listener.Addr(), up.Config)
	var hops atomic.Int32
	door.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hops.Add(1); r.Header.Get("Mcp-Name") == "up__write" {
			_, _ = io.Copy(io.Discard, r.Body)
			mcptest.Sever(w)
			return
		}
		owner.gateway.ServeHTTP(w, r)
	})
	door.Start()
	defer door.Close()
	child := processOf(t, owner.connect(client{Modern: true}), "up__process").PID
	other := start(t, config, strings.Repeat("k", 32), v.URL, "", up.Config).connect(client{Modern: true, Header: http.Header{"Idempotency-Key": {"k"}}})
	equal(t, "the same child, through that address", []any{processOf(t, other, "up__process").PID, hops.Load() > 0}, []any{child, true})
	hops.Store(0)
	equal(t, "a write whose hop breaks", []any{other.Call("up__write", "{}").Reason(), hops.Load()}, []any{"outcome_unknown", int32(1)})
}

func TestAProgramCanHaveTheMetricsInItsOwnRegistry(t *testing.T) {
	t.Parallel()
	cfg, err := config.Load(mcptest.WriteFile(t, t.TempDir(), "config.yaml", "data_dir: state"))
	registry := prometheus.NewRegistry()
	g, newErr := gateway.New(cfg, gateway.WithRegistry(registry))
	if err != nil || newErr != nil {
		t.Fatal(err, newErr)
	}
	defer g.Close()
	families, _ := registry.Gather()
	equal(t, "only the gateway's", len(families) > 0 && strings.HasPrefix(families[0].GetName(), "mcp_gateway_"), true)
}
