package gateway_test

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const selfServingStaff = `auth:
  api_keys: [{subject: alice, key: alice-key, groups: [eng, temps]}, {subject: bob, key: bob-key}]
  managed_keys: {self_service: true}
`

func (r *rig) makeKey(token, body string) (made api.NewKey) {
	r.t.Helper()
	if status, text := r.post("keys", token, body); status != http.StatusOK || json.Unmarshal([]byte(text), &made) != nil {
		r.t.Fatalf("making a key with %s: %d %s", body, status, text)
	}
	return made
}

// listAtView returns the answer to a tools/list with these headers, at /mcp followed by path.
func (r *rig) listAtView(header http.Header, path string) response {
	return client{URL: r.url + path, Modern: true, Header: header}.Connect(r.t).Request("tools/list", "{}")
}

func (r *rig) statusWith(token string) int { return r.listAtView(bearer(token), "").Status }

func (r *rig) keyList(token string) string {
	_, body := r.api(http.MethodGet, "keys", token)
	return body
}

func TestAManagedKeyWorksOnlyAtMCPAndItsView(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, `auth: {api_keys: [{subject: alice, key: alice-key}], admins: "user:alice"}
rules: [{who: "group:robots", match: up/tools/read, action: allow}]
views: {builds: {}, other: {}}
mcp_servers: {up: {%s}}`, up.Config)
	free := r.makeKey("alice-key", `{"subject":"alice","groups":["robots"]}`)
	held := r.makeKey(adminToken, `{"subject":"ci","view":"builds","expires_in":"30d"}`)
	equal(t, "the default life", free.ExpiresAt.Sub(free.CreatedAt), 90*24*time.Hour)
	equal(t, "the life asked for", held.ExpiresAt.Sub(held.CreatedAt), 30*24*time.Hour)

	agent := r.connect(client{Header: bearer(free.Secret)})
	equal(t, "what its group is allowed", agent.Names(), []string{"up__read"})
	equal(t, "a call", agent.Call("up__read", aWrite).Text(), "ran")
	for path, want := range map[string]int{"/builds": 200, "": 403, "/default": 403, "/other": 403} {
		equal(t, "the held key at /mcp"+path, r.listAtView(bearer(held.Secret), path).Status, want)
	}
	for _, route := range []string{"GET approvals", "POST approvals/x/approve", "POST keys", "POST console", "GET servers"} {
		method, path, _ := strings.Cut(route, " ")
		status, body := r.api(method, path, free.Secret)
		equal(t, route, status, http.StatusUnauthorized)
		contains(t, route, body, "only at /mcp")
	}
	equal(t, "another secret with its id", r.statusWith(free.Secret+"a"), http.StatusUnauthorized)

	contains(t, "the list", r.keyList(adminToken), free.ID, held.ID)
	contains(t, "the call's line", r.trail("event=call"), `"key_id":"`+free.ID)
	contains(t, "the key's line", r.trail("event=key"), `"outcome":"created"`, `"approver":"alice"`, "in robots")
	lacks(t, "the list, the trail and the log", r.keyList(adminToken)+r.trail("")+r.logged(), free.Secret, held.Secret)
}

func TestAManagedKeyEndsOnEveryReplica(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "stdio", options{})
	all := startCluster(t, staff+"mcp_servers: {up: {%s}}", up.Config)
	key, spared := all.rigs[0].makeKey(adminToken, `{"subject":"ci"}`), all.rigs[1].makeKey(adminToken, `{"subject":"ci"}`)
	// Two of these three calls are forwarded to the replica that owns the child.
	agent := all.connect(client{Modern: true, Header: http.Header{"X-Api-Key": {key.Secret}}})
	agent.Call("up__state", `{"set":"kept"}`)
	var streams []*mcptest.Listener
	for _, r := range all.rigs {
		equal(t, "its state", agent.Call("up__state", "{}").Text(), "kept")
		streams = append(streams, r.connect(client{Header: bearer(key.Secret)}).Listen(""))
	}
	stored := all.valkey.Do("eval", "return table.concat(redis.call('mget', unpack(redis.call('keys', '*:keys:key/*'))))", "0")
	if len(stored) < 500 {
		t.Fatalf("the store has no keys: %q", stored)
	}
	lacks(t, "the store", stored, key.Secret[len(key.Secret)-20:])

	status, _ := all.rigs[2].api(http.MethodDelete, "keys/"+key.ID, adminToken)
	equal(t, "revoking", status, http.StatusOK)
	for i, r := range all.rigs {
		equal(t, "the key", r.statusWith(key.Secret), http.StatusUnauthorized)
		equal(t, "the subject's other key", r.statusWith(spared.Secret), http.StatusOK)
		lacks(t, "the list", r.keyList(adminToken), key.ID)
		awaitEnd(t, streams[i])
	}
	status, _ = all.rigs[0].api(http.MethodDelete, "keys/"+key.ID, adminToken)
	equal(t, "revoking again", status, http.StatusNotFound)
}

func awaitEnd(t *testing.T, stream *mcptest.Listener) {
	t.Helper()
	select {
	case <-stream.Done:
		equal(t, "the stream's status", stream.Final.Status, http.StatusOK)
	case <-time.After(20 * time.Second):
		t.Error("the stream is still open")
	}
}

func TestAManagedKeyExpires(t *testing.T) {
	t.Parallel()
	r := start(t, "auth: {managed_keys: {}}")
	key := r.makeKey(adminToken, `{"subject":"ci","expires_in":2}`)
	awaitEnd(t, r.connect(client{Header: bearer(key.Secret)}).Listen(""))
	mcptest.Eventually(t, "the key is refused", func() bool { return r.statusWith(key.Secret) == http.StatusUnauthorized })
	lacks(t, "the list", r.keyList(adminToken), key.ID)
}

func TestAManagedKeyOutlastsARestartAndARotation(t *testing.T) {
	t.Parallel()
	const config = "auth: {managed_keys: {}}\nsecret_keys: [%s]"
	older, newer := strings.Repeat("a", 32), strings.Repeat("b", 32)
	r := start(t, config, older)
	key := r.makeKey(adminToken, `{"subject":"ci"}`)
	equal(t, "reload", r.reload(config, newer+", "+older), nil)
	r.write(config, newer)
	r.restart()
	equal(t, "after a rotation", r.statusWith(key.Secret), http.StatusOK)
	equal(t, "reload", r.reload(config, older), nil)
	equal(t, "once its secret key is gone", r.statusWith(key.Secret), http.StatusUnauthorized)
}

func TestBadKeyRequestsAreRefused(t *testing.T) {
	t.Parallel()
	r := start(t, `auth:
  api_keys: [{subject: bob, key: bob-key}]
  oidc: [{name: corp, issuer: "http://127.0.0.1:1", audience: x}]
  managed_keys: {max_ttl: 1h}`)
	for body, want := range map[string]string{
		``:                                     "needs a subject",
		`[]`:                                   "must be a JSON object",
		`{"subject":"ci"} {}`:                  "more follows",
		`{"subject":"ci","veiw":"builds"}`:     "veiw",
		`{"subject":"ci","view":"builds"}`:     "no view named",
		`{"subject":"mcp-gateway"}`:            "reserved",
		`{"subject":"user:ci"}`:                "give the name alone",
		`{"subject":"anonymous"}`:              "reserved",
		`{"subject":"corp/alice"}`:             "pass for a user of the issuer corp",
		`{"subject":"ci "}`:                    "printable",
		`{"subject":"a\nb"}`:                   "printable",
		`{"subject":"ci","groups":[""]}`:       "cannot be in the group",
		`{"subject":"ci","name":"\u202e"}`:     "cannot have that name",
		`{"subject":"ci","expires_in":"2h"}`:   "max_ttl",
		`{"subject":"ci","expires_in":0}`:      "a second or more",
		`{"subject":"ci","expires_in":"-1h"}`:  "a second or more",
		`{"subject":"ci","expires_in":"soon"}`: "a second or more",
	} {
		status, text := r.post("keys", adminToken, body)
		equal(t, body, status, http.StatusBadRequest)
		contains(t, body, text, want)
	}
	for _, route := range []string{"POST keys", "GET keys", "DELETE keys/x", "POST users/bob/revoke"} {
		method, path, _ := strings.Cut(route, " ")
		status, _ := r.api(method, path, "bob-key")
		equal(t, route+", by a user", status, http.StatusForbidden)
	}
	equal(t, "the list", r.keyList(adminToken), `{"keys":[]}`+"\n")
	for name, want := range map[string]int{"alice": 404, "mcp-gateway": 400, "anonymous": 400, "group:eng": 400, "": 400, "a%0Ab": 400} {
		status, _ := r.post("users/"+name+"/revoke", adminToken, "")
		equal(t, "revoking "+name, status, want)
	}

	status, text := start(t, "").post("keys", adminToken, `{"subject":"ci"}`)
	equal(t, "on an anonymous gateway", status, http.StatusConflict)
	contains(t, "on an anonymous gateway", text, "managed_keys")
}

func TestAUsersKeysAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, selfServingStaff+"secret_keys: %s\nstore: {url: %q}", strings.Repeat("k", 32), mcptest.StartValkey(t).URL)
	for range 20 {
		r.makeKey("bob-key", "")
	}
	status, _ := r.post("keys", "bob-key", "")
	equal(t, "too many in a minute", status, http.StatusTooManyRequests)
	for range 80 {
		r.makeKey(adminToken, `{"subject":"bob"}`)
	}
	status, _ = r.post("keys", adminToken, `{"subject":"bob"}`)
	equal(t, "too many in all", status, http.StatusConflict)
	r.makeKey("alice-key", "")
}

func TestAKeyCannotPassForAUserOfAnUnnamedIssuer(t *testing.T) {
	t.Parallel()
	corp, up := mcptest.NewProvider(t, mcptest.Habits{}), mcptest.Start(t, "http", options{})
	const rest = "rules: [{who: 'user:alice', action: allow}]\nmcp_servers: {up: {%s}}"
	r := start(t, staff+rest, up.Config)
	earlier := r.makeKey(adminToken, `{"subject":"alice"}`)
	equal(t, "reload", r.reload("auth: {oidc: [%s]}\n"+rest, issuer(corp, ""), up.Config), nil)
	equal(t, "a key from before the issuer", r.statusWith(earlier.Secret), http.StatusUnauthorized)
	contains(t, "the list", r.keyList(adminToken), "could now pass for")

	key := r.makeKey(adminToken, `{"subject":"alice"}`)
	equal(t, "its subject", key.Subject, "key/alice")
	equal(t, "the key", r.statusWith(key.Secret), http.StatusOK)
	lacks(t, "its tools", r.listAtView(bearer(key.Secret), "").Body, "up__read")
	equal(t, "a token with its name", r.statusWith(tokenOf(corp, "key/alice")), http.StatusUnauthorized)
	r.revokeUser("alice")
	equal(t, "once alice is revoked", r.statusWith(key.Secret), http.StatusUnauthorized)
	lacks(t, "the list", r.keyList(adminToken), earlier.ID)
}

func TestASelfServiceKeyIsItsMakerAndNoMore(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	rest := fmt.Sprintf(`rules: [{who: "group:eng", match: up/tools/read, action: allow}]
views: {ops: {who: "user:bob"}}
mcp_servers: {up: {%s}}`, up.Config)
	r := start(t, "%s", selfServingStaff+rest)
	for _, body := range []string{`{"subject":"bob"}`, `{"groups":["eng","temps","ops"]}`, `{"groups":["eng"]}`, `{"view":"ops"}`} {
		status, _ := r.post("keys", "alice-key", body)
		equal(t, body, status, http.StatusForbidden)
	}
	contains(t, "the trail", r.trail("event=refusal"), "making a key", "only for yourself")
	key := r.makeKey("alice-key", `{"subject":"alice"}`)
	contains(t, "its tools", r.listAtView(bearer(key.Secret), "").Body, "up__read")
	contains(t, "her list", r.keyList("alice-key"), key.ID)
	lacks(t, "another's list", r.keyList("bob-key"), key.ID)
	status, _ := r.api(http.MethodDelete, "keys/"+key.ID, "bob-key")
	equal(t, "another's revocation", status, http.StatusNotFound)

	change := func(from, to string) {
		equal(t, "reload", r.reload("%s", strings.Replace(selfServingStaff, from, to, 1)+rest), nil)
	}
	change("[eng, temps]", "[temps]")
	lacks(t, "its tools, once she has left the group", r.listAtView(bearer(key.Secret), "").Body, "up__read")
	stream := r.connect(client{Header: bearer(key.Secret)}).Listen("")
	for from, to := range map[string]string{"alice-key": "another-key", "subject: alice": "subject: carol", "true": "false"} {
		change(from, to)
		equal(t, "with "+to, r.statusWith(key.Secret), http.StatusUnauthorized)
		awaitEnd(t, stream)
	}
	change("", "")
	equal(t, "with the first config", r.statusWith(key.Secret), http.StatusOK)
	status, _ = r.api(http.MethodDelete, "keys/"+key.ID, "alice-key")
	equal(t, "her own revocation", status, http.StatusOK)
	equal(t, "after it", r.statusWith(key.Secret), http.StatusUnauthorized)
}

func TestASelfServiceKeyFollowsItsIssuersConditions(t *testing.T) {
	t.Parallel()
	corp := mcptest.NewProvider(t, mcptest.Habits{})
	const config = `auth:
  oidc: [{name: corp, issuer: %q, audience: %q, %s}]
  console_login: {issuer: %[1]q, client_id: console}
  managed_keys: {self_service: true}`
	r := start(t, config, corp.URL, audience, "required_scopes: mcp")
	key := r.makeKey(corp.Sign(claims{Subject: "alice", Audience: audience, Scope: "mcp", Team: "a", Groups: []string{"eng"}}), "")
	equal(t, "its subject", key.Subject, "corp/alice")
	equal(t, "its groups", key.Groups, []string{"corp/eng"})

	b := mcptest.NewBrowser(t, "bob")
	refused := b.Submit(r.front.URL+"/console/keys", formOf(b.Open(r.front.URL+"/console/sign-in")))
	equal(t, "from a sign-in that shows no scope", refused.Status, http.StatusForbidden)
	contains(t, "the page", refused.Body, "required_scopes")

	for condition, want := range map[string]int{
		`require: 'caller.claims.team == "a"'`: 200, `require: 'caller.claims.team == "b"'`: 401, "required_scopes: more": 401,
	} {
		equal(t, "reload", r.reload(config, corp.URL, audience, condition), nil)
		equal(t, condition, r.statusWith(key.Secret), want)
	}
}

func TestKeysCostTheStoreNoReads(t *testing.T) {
	t.Parallel()
	r := start(t, staff) // on bbolt and with no servers, nothing else gets a value meanwhile
	agent := r.connect(client{Modern: true, Header: bearer(r.makeKey(adminToken, `{"subject":"ci"}`).Secret)})
	before := r.metric("store_operations_total", `"get"`)
	for range 20 {
		equal(t, "a request", agent.Request("tools/list", "{}").Status, http.StatusOK)
	}
	equal(t, "reads for a good key", r.metric("store_operations_total", `"get"`), before)
	started := time.Now()
	for i := range 200 {
		agent.Header = bearer(fmt.Sprint("mcpgw_key_", i))
		equal(t, "a made-up key", agent.Request("tools/list", "{}").Status, http.StatusUnauthorized)
	}
	if got, most := r.metric("store_operations_total", `"get"`)-before, 5+5*time.Since(started).Seconds(); got == 0 || got > most {
		t.Errorf("made-up keys caused %v reads, want 1 to %v", got, most)
	}
}

func TestXAPIKeyCountsUnlessAuthorizationIsThereOrAServerForwardsIt(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, staff+"mcp_servers: {up: {%s}}", up.Config)
	alone := http.Header{"X-Api-Key": {"alice-key"}}
	for what, c := range map[string]struct {
		header http.Header
		status int
	}{
		"alone":                       {alone, 200},
		"wrong":                       {http.Header{"X-Api-Key": {"wrong"}}, 401},
		"beside a wrong bearer token": {http.Header{"X-Api-Key": {"alice-key"}, "Authorization": {"Bearer wrong"}}, 401},
		"wrong, beside a good one":    {http.Header{"X-Api-Key": {"wrong"}, "Authorization": {"Bearer bob-key"}}, 200},
	} {
		equal(t, what, r.listAtView(c.header, "").Status, c.status)
	}
	twice, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodPost, r.url, nil), httptest.NewRecorder()
	twice.Header["X-Api-Key"] = []string{"alice-key", "bob-key"}
	r.gateway.ServeHTTP(recorder, twice)
	equal(t, "twice", recorder.Code, http.StatusUnauthorized)
	equal(t, "reload", r.reload(staff+"mcp_servers: {up: {%s, forward_headers: x-api-key}}", up.Config), nil)
	contains(t, "once it is forwarded", r.listAtView(alone, "").Body, "forward_headers")
}

func TestOnlyAnAdminsKeyConnectsAnAccount(t *testing.T) {
	t.Parallel()
	_, up := protected(t, mcptest.Habits{}, options{})
	r := start(t, selfServingStaff+"mcp_servers: {up: {%s, oauth: {per_user: true}}}", up.Config)
	ci, other, own := r.makeKey(adminToken, `{"subject":"ci"}`), r.makeKey(adminToken, `{"subject":"other"}`), r.makeKey("bob-key", "")
	submit := func(holder api.NewKey, entered string) mcptest.Page {
		agent := r.connect(client{Modern: true, Header: bearer(holder.Secret)})
		link, _ := url.Parse(linkIn(agent.Call(agent.Names()[0], "{}")))
		return mcptest.NewBrowser(t, "someone").Submit(link.String(), url.Values{"key": {entered}})
	}
	equal(t, "another's key", submit(ci, other.Secret).Status, http.StatusForbidden)
	equal(t, "a self-service key", submit(own, own.Secret).Status, http.StatusUnauthorized)
	contains(t, "its maker's key", submit(own, "bob-key").Body, "is connected")
	contains(t, "the link's own key", submit(ci, ci.Secret).Body, "is connected")
	equal(t, "a call", r.connect(client{Header: bearer(ci.Secret)}).Call("up__read", aWrite).Text(), "ran")
}

func TestKeysAreManagedInTheConsole(t *testing.T) {
	t.Parallel()
	r := start(t, selfServingStaff)
	page, b := r.front.URL+"/console/keys", mcptest.NewBrowser(t, "")
	form := formOf(b.Open(r.consoleLink("alice-key")))
	form.Set("name", "<script>alert(1)</script>")
	form.Set("expires_in", "soon")
	refused := b.Submit(page, form)
	equal(t, "a bad form", refused.Status, http.StatusBadRequest)
	contains(t, "a bad form", refused.Body, "No key was made", `value="soon"`)

	form.Set("expires_in", "7d")
	found := regexp.MustCompile(`id="key">(mcpgw_key_([^_]+)_\w+)<`).FindStringSubmatch(b.Submit(page, form).Body)
	secret, id := found[1], found[2]
	equal(t, "the key", r.statusWith(secret), http.StatusOK)
	listed := b.Open(page).Body
	contains(t, "the list", listed, id, html.EscapeString(form.Get("name")))
	lacks(t, "the list and the refusal", listed+refused.Body, secret, "<script>", "Cut a user off")
	contains(t, "revoking", b.Submit(page+"/"+id+"/revoke", form).Body, "no longer works")
	equal(t, "the revoked key", r.statusWith(secret), http.StatusUnauthorized)

	form.Set("subject", "bob")
	equal(t, "a user who revokes another", b.Submit(r.front.URL+"/console/users/revoke", form).Status, http.StatusForbidden)
	admin := mcptest.NewBrowser(t, "")
	form = formOf(admin.Open(r.consoleLink(adminToken)))
	form.Set("subject", "alice")
	contains(t, "an admin who does", admin.Submit(r.front.URL+"/console/users/revoke", form).Body, "remove auth.api_keys.0")
	equal(t, "her sign-in", b.Open(page).Status, http.StatusUnauthorized)
	equal(t, "her next, with the config's key", b.Open(r.consoleLink("alice-key")).Status, http.StatusOK)
}
