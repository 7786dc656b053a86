package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAnApprovalIsForOneUpstreamWhateverItsSecrets(t *testing.T) {
	t.Parallel()
	child, web := mcptest.Start(t, "stdio", options{}), mcptest.Start(t, "http", options{})
	withEnv := func(variables string) string {
		return strings.Replace(child.Config, "env: {", "env: {"+variables+", ", 1)
	}
	withHeaders := func(headers string) string { return web.Config + ", headers: {" + headers + "}" }
	withQuery := func(query string) string { return "url: " + quote(web.URL+"?"+query) }
	for name, c := range map[string]struct {
		before, after string
		runs          bool
	}{
		"a variable":          {withEnv("DB: staging"), withEnv("DB: production"), false},
		"a database's host":   {withEnv("DB: 'pg://u:password1@staging/x'"), withEnv("DB: 'pg://u:password1@production/x'"), false},
		"a word in a secret":  {withEnv("DB: staging, PASSWORD: staging"), withEnv("DB: production, PASSWORD: production"), false},
		"a header":            {withHeaders("X-Env: staging"), withHeaders("X-Env: production"), false},
		"a query":             {withQuery("db=staging"), withQuery("db=production"), false},
		"a secret variable":   {withEnv("DB: x, API_TOKEN: first-secret"), withEnv("DB: x, API_TOKEN: second-secret"), true},
		"a database password": {withEnv("DB: 'pg://u:password1@staging/x'"), withEnv("DB: 'pg://u:password2@staging/x'"), true},
		"a secret header":     {withHeaders("Authorization: Bearer first-secret"), withHeaders("Authorization: Bearer second-secret"), true},
		"a secret in a query": {withQuery("key=first-secret"), withQuery("key=second-secret"), true},
		"a timeout":           {web.Config, web.Config + ", timeout: 30", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, "mcp_servers: {up: {%s, %s}}", c.before, noWait)
			agent := r.connect(client{})
			r.approved(agent, "up__write", aWrite)
			equal(t, "reload", r.reload("mcp_servers: {up: {%s, %s}}", c.after, noWait), nil)
			if c.runs {
				equal(t, "the repeat", agent.Call("up__write", aWrite).Text(), "ran")
			}
			equal(t, "with no approval", agent.Call("up__write", aWrite).Reason(), "approval_pending")
		})
	}
}

func TestAStoredCatalogIsForOneUpstreamWhateverItsSecrets(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	const config = "mcp_servers: {up: {url: %q, lazy: true, headers: {X-Env: %s}}}"
	r := start(t, config, up.URL+"?key=first-secret", "staging")
	r.connect(client{}).Names()
	for _, step := range []struct {
		env   string
		lists int
	}{{"staging", 1}, {"production", 2}} {
		r.write(config, up.URL+"?key=second-secret", step.env)
		r.restart()
		r.connect(client{}).Names()
		equal(t, "lists fetched, with "+step.env, len(up.Received("tools/list")), step.lists)
	}
}

// queueWrite returns once the client's write waits behind a slow call, and opens the way when release is called.
func (r *rig) queueWrite(up *mcptest.Server, slow, c *client) (release func() response) {
	hold := newLatch(r.t)
	first := background(func() response { return slow.Call("up__write", hold.arguments()) })
	awaitReceived(r.t, up, "tools/call", 1)
	queued := background(func() response { return c.Call("up__write", aWrite) })
	mcptest.Eventually(r.t, "the write is queued", func() bool { return r.server("up").Pool.Queued == 1 })
	return func() response {
		hold.open()
		equal(r.t, "the call that was already sent", (<-first).Text(), "done")
		return <-queued
	}
}

func TestAQueuedWriteIsCheckedAgainUnderFullTrust(t *testing.T) {
	t.Parallel()
	const servers = "mcp_servers: {up: {%s, pool: {max_in_flight: 1, queue_timeout: 600}%s}}"
	for name, c := range map[string]struct{ config, keys, reason string }{
		"a removed key":  {"auth: {api_keys: [{subject: bob, key: bob-key}]}\n", "", "denied"},
		"a new rule":     {twoUsers + "rules: [{when: has(args.tag), action: deny}, {action: allow}]\n", "", "denied"},
		"a new gate":     {twoUsers, ", tools: {overrides: {write: {approval: always}}}", "unavailable"},
		"another change": {twoUsers + "log: {level: debug}\n", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := mcptest.Start(t, "http", options{})
			r := start(t, twoUsers+servers, up.Config, "")
			release := r.queueWrite(up, r.as("alice", false), r.as("alice", true))
			equal(t, "reload", r.reload(c.config+servers, up.Config, c.keys), nil)
			equal(t, "the queued write", release().Reason(), c.reason)
			equal(t, "it was sent", calls(up) == 2, c.reason == "")
		})
	}
}

func TestAQueuedWriteDoesNotOutliveItsToken(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, "auth: {oidc: [%s]}\nmcp_servers: {up: {%s, pool: {max_in_flight: 1, queue_timeout: 600}}}", issuer(corp, ""), up.Config)
	slow := r.connect(client{Header: bearer(tokenOf(corp, "bob"))})
	slow.Names()
	expiry := time.Now().Unix() + 5
	brief := r.connect(client{Modern: true, Header: bearer(corp.Sign(claims{Subject: "alice", Audience: audience, Expiry: expiry}))})
	release := r.queueWrite(up, slow, brief)
	time.Sleep(time.Until(time.Unix(expiry, 1)))
	equal(t, "the queued write", release().Reason(), "denied")
	equal(t, "calls upstream", calls(up), 1)
}

func TestAnUpstreamsOwnErrorCodeDoesNotPassForAReservedOne(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		c := front(t, p.upstream(t, options{})).connect(client{Modern: p.newClient})
		for code, mapped := range map[int]bool{-32020: p.newClient, -32022: p.newClient, -32099: p.newClient && !p.newUpstream, -32019: false} {
			got := c.Call("up__raw", fmt.Sprintf(`{"error":{"code":%d,"message":"its own","data":[9007199254740993]}}`, code))
			want := fmt.Sprintf(`{"code":%d,"message":"its own","data":[9007199254740993]}`, code)
			if mapped {
				want = fmt.Sprintf(`{"code":-32603,"message":"its own","data":{"originalCode":%d,"originalData":[9007199254740993]}}`, code)
			}
			equal(t, "the error", at(got.Body, "error"), want)
			equal(t, "its status", got.Status, http.StatusOK)
		}
	}, "http", "stdio")
}

func TestAnErrorWithStatus400IsNotResentAndOnlyAModernOnePassesAsAMismatch(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		modern     bool
		code, want int
	}{{false, -32022, -32603}, {false, -32020, -32603}, {true, -32020, -32020}} {
		up := mcptest.Start(t, "http", options{Modern: c.modern})
		agent, sent := front(t, up).connect(client{Modern: true}), make(chan struct{}, 10)
		up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
			if m.Method == "tools/call" {
				sent <- struct{}{}
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"no"}}`, m.ID, c.code)
			}
			return m.Method == "tools/call"
		})
		equal(t, fmt.Sprint(c), agent.Call("up__write", "{}").Code(), c.want)
		equal(t, "sends", len(sent), 1)
	}
}

func TestReloadRefusesWhatNewRefuses(t *testing.T) {
	t.Parallel()
	r := start(t, twoUsers)
	r.write("auth: {anonymous: true}\nrules: [{action: dney}]")
	for what, load := range map[string]func() (*config.Config, error){
		"nil":         func() (*config.Config, error) { return nil, nil },
		"best effort": func() (*config.Config, error) { return config.Load(r.path, config.BestEffort()) },
	} {
		contains(t, what, fmt.Sprint(r.gateway.Reload(load)), "must come from config.Load")
	}
	equal(t, "a request with no key", r.connect(client{Modern: true}).Request("tools/list", "{}").Status, http.StatusUnauthorized)
}
