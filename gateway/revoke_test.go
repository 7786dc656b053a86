package gateway_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func (r *rig) revokeUser(name string) (revoked api.RevokedUser) {
	r.t.Helper()
	status, text := r.post("users/"+name+"/revoke", adminToken, "")
	if status != http.StatusOK || json.Unmarshal([]byte(text), &revoked) != nil {
		r.t.Fatalf("revoking %s: %d %s", name, status, text)
	}
	return revoked
}

func tokenIssuedAt(p *mcptest.Provider, subject string, at time.Time) string {
	return p.Sign(claims{
		Subject: subject, Audience: audience, Email: subject + "@example.com", More: map[string]any{"iat": at.Unix()},
	})
}

func awaitAnswer(t *testing.T, call <-chan response) response {
	t.Helper()
	select {
	case r := <-call:
		return r
	case <-time.After(20 * time.Second):
		t.Fatal("the call still waits")
		return response{}
	}
}

func TestARevokedUserIsCutOffOnEveryReplica(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{Modern: true})
	all := startCluster(t, `auth:
  oidc: [%s]
  console_login: {issuer: %q, client_id: console}
  api_keys: [{subject: ci, key: ci-key}, {subject: laptop, key: laptop-key, email: Alice@example.com}]
  managed_keys: {self_service: true}
mcp_servers: {up: {%s, %s}, slow: {%[3]s, trust: untrusted, approval: {wait: 600}}}`, issuer(corp, "corp"), corp.URL, up.Config, noWait)
	first, second := all.rigs[0], all.rigs[1]
	token, bobs := tokenIssuedAt(corp, "alice", time.Now()), tokenIssuedAt(corp, "bob", time.Now())
	key, bobsKey := first.makeKey(token, ""), first.makeKey(bobs, "")
	agent := second.connect(client{Modern: true, Header: bearer(token)})
	first.stand(agent, writeAt("/home/notes/0"), inNotes)
	bobsGrant := first.stand(second.connect(client{Modern: true, Header: bearer(bobs)}), writeAt("/home/notes/0"), inNotes)
	waiting := background(func() response { return agent.Call("slow__write", aWrite) })
	first.awaitPending()
	first.approved(agent, "up__state", "{}")
	var streams []*mcptest.Listener
	for _, r := range all.rigs {
		streams = append(streams,
			r.connect(client{Header: bearer(token)}).Listen(""),
			r.connect(client{Modern: true, Header: bearer(key.Secret)}).Listen(`{"toolsListChanged":true}`))
	}
	present, linked, link := mcptest.NewBrowser(t, "alice"), mcptest.NewBrowser(t, ""), first.consoleLink(token)
	equal(t, "her sign-in", present.Open(first.front.URL+"/console/sign-in").Status, http.StatusOK)
	equal(t, "her sign-in by a link", linked.Open(first.consoleLink(token)).Status, http.StatusOK)
	sent := calls(up)

	got := all.rigs[2].revokeUser("corp%2Falice")
	equal(t, "the report", got, api.RevokedUser{
		Subject: "corp/alice", RevokedAt: got.RevokedAt, Keys: 1, Grants: 1, Approvals: 2,
		ConfigKeys: []api.ConfigKey{{Entry: "auth.api_keys.1", Subject: "laptop"}},
	})
	later := tokenIssuedAt(corp, "alice", time.Now().Add(time.Second))
	for _, r := range all.rigs {
		for credential, want := range map[string]int{
			token: 401, key.Secret: 401, tokenOf(corp, "alice"): 401, later: 200, bobs: 200, bobsKey.Secret: 200, "laptop-key": 200,
		} {
			equal(t, credential, r.statusWith(credential), want)
		}
		status, _ := r.post("keys", token, "")
		equal(t, "her token at the API", status, http.StatusUnauthorized)
	}
	for _, stream := range streams {
		awaitEnd(t, stream)
	}
	contains(t, "the waiting call", awaitAnswer(t, waiting).Reason(), "denied")
	equal(t, "her sign-in", present.Open(first.front.URL+"/console/").Status, http.StatusUnauthorized)
	equal(t, "her sign-in by a link", linked.Open(first.front.URL+"/console/").Status, http.StatusUnauthorized)
	equal(t, "her link", linked.Open(link).Status, http.StatusUnauthorized)
	contains(t, "the trail", first.trail("event=user")+all.rigs[2].trail("event=user"), `"subject":"corp/alice"`, "managed keys: 1")

	agent.Header = bearer(later)
	equal(t, "what her grant covered", agent.Call("up__write", writeAt("/home/notes/1")).Reason(), "approval_pending")
	equal(t, "what was approved", agent.Call("up__state", "{}").Reason(), "approval_denied")
	equal(t, "calls sent", calls(up), sent)
	_, grants := first.api(http.MethodGet, "grants", adminToken)
	contains(t, "the grants", grants, bobsGrant)
	equal(t, "her next sign-in", present.Open(first.front.URL+"/console/sign-in").Status, http.StatusOK)

	equal(t, "bob's keys, by his email", first.revokeUser("user:corp/bob@example.com").Keys, 1)
	equal(t, "bob's token", second.statusWith(bobs), http.StatusUnauthorized)
}

func TestARevokedKeysWaitingCallsEnd(t *testing.T) {
	t.Parallel()
	for what, settings := range map[string]string{
		"for a slot":   "pool: {max_in_flight: 1, queue_timeout: 600}",
		"for its turn": "supports_parallel_tool_calls: false, isolation: shared",
		"for approval": "tools: {overrides: {state: {approval: always}}}, approval: {wait: 600}",
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			up, hold := mcptest.Start(t, "http", options{}), newLatch(t)
			r := start(t, staff+"mcp_servers: {up: {%s, %s}}", up.Config, settings)
			key := r.makeKey(adminToken, `{"subject":"ci"}`)
			agent := r.connect(client{Header: bearer(key.Secret)})
			running := background(func() response { return agent.Call("up__write", hold.arguments()) })
			awaitReceived(t, up, "tools/call", 1)
			waiting := background(func() response { return agent.Call("up__state", "{}") })
			mcptest.Eventually(t, "the call waits", func() bool {
				pool := r.server("up").Pool
				return pool.Queued+pool.InFlight+int(r.metric("approvals_pending")) == 2
			})
			r.api(http.MethodDelete, "keys/"+key.ID, adminToken)
			equal(t, "the call that waited", awaitAnswer(t, waiting).Reason(), "denied")
			hold.open()
			equal(t, "the call that was sent", awaitAnswer(t, running).Text(), "done")
			equal(t, "calls sent", calls(up), 1)
		})
	}
}

func TestARevocationHoldsWhileTheStoreIsDownAndAfterARestart(t *testing.T) {
	t.Parallel()
	corp := mcptest.NewProvider(t, mcptest.Habits{})
	all := startCluster(t, "auth: {oidc: [%s]}", issuer(corp, "corp"))
	first, last := all.rigs[0], all.rigs[2]
	key, spared := first.makeKey(adminToken, `{"subject":"ci"}`), first.makeKey(adminToken, `{"subject":"ci"}`)
	alice, bob := tokenOf(corp, "alice"), tokenOf(corp, "bob")
	first.revokeUser("corp/alice")
	last.restart()
	equal(t, "after a restart", last.statusWith(alice), http.StatusUnauthorized)

	all.valkey.Stop()
	for _, route := range [][2]string{{http.MethodDelete, "keys/" + key.ID}, {http.MethodPost, "users/corp/bob/revoke"}} {
		status, body := first.api(route[0], route[1], adminToken)
		equal(t, route[1], status, http.StatusServiceUnavailable)
		contains(t, route[1], body, "repeat it")
	}
	for _, r := range all.rigs[:2] {
		for credential, want := range map[string]int{key.Secret: 401, bob: 401, spared.Secret: 200, "mcpgw_key_unknown": 503} {
			equal(t, credential, r.statusWith(credential), want)
		}
	}
	last.restart()
	for _, credential := range []string{alice, spared.Secret} {
		equal(t, "at a replica that has never read the store", last.statusWith(credential), http.StatusServiceUnavailable)
	}
}

func TestAConfigKeyIsReportedByTheEmailOfTheUsersLatestCall(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	r := start(t, `auth:
  oidc: [%s]
  api_keys: [{subject: ci, key: ci-key}, {subject: laptop, key: laptop-key, email: alice@example.com}]
mcp_servers: {up: {%s}}`, issuer(corp, "corp"), up.Config)
	r.connect(client{Header: bearer(tokenIssuedAt(corp, "alice", time.Now()))}).Call("up__read", "{}")
	mcptest.Eventually(t, "the call's line", func() bool { return strings.Contains(r.trail("event=call"), "alice") })
	equal(t, "her keys", r.revokeUser("corp/alice").ConfigKeys, []api.ConfigKey{{Entry: "auth.api_keys.1", Subject: "laptop"}})
}

func TestARevocationSaysWhatItMayHaveMissed(t *testing.T) {
	t.Parallel()
	corp := mcptest.NewProvider(t, mcptest.Habits{})
	r := start(t, "auth: {oidc: [%s], admins: ['user:corp/Ann'], managed_keys: {self_service: true}}", issuer(corp, "corp"))
	withEmail := tokenIssuedAt(corp, "Ann", time.Now().Add(-time.Minute))
	withoutEmail := corp.Sign(claims{Subject: "Ann", Audience: audience, More: map[string]any{"iat": time.Now().Unix() - 60}})
	r.post("keys", withEmail, "{}")
	_, forOther := r.post("keys", withEmail, `{"subject":"ci"}`)

	equal(t, "a misspelt name is unknown", r.revokeUser("corp/anne").Unknown, true)
	equal(t, "her keys, by her address in another case", r.revokeUser("corp/ann@example.com").Keys, 1)
	equal(t, "her token that has no address", r.listWith(withoutEmail).Status, http.StatusUnauthorized)
	equal(t, "the keys that she made", r.revokeUser("corp/Ann").KeysCreated, []string{textAt(forOther, "id")})
}
