package gateway_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

const ownClient = "client_id: gateway, client_secret: hush-hush"

// config has the stand-in's upstream as "up", with these oauth keys.
func (s *standIn) config(keys string) string {
	return fmt.Sprintf("mcp_servers: {up: {%s, oauth: {%s}}}", s.up.Config, strings.ReplaceAll(keys, "BASE", s.URL))
}

// tryLogin returns the page that the shared login ends at, or the API's refusal to begin it.
func (r *rig) tryLogin() string {
	_, begun := r.api(http.MethodPost, "servers/up/login", adminToken)
	if textAt(begun, "url") == "" {
		return begun
	}
	return mcptest.NewBrowser(r.t, "").Open(textAt(begun, "url")).Body
}

func (r *rig) loginWith(s *standIn, keys string) string {
	r.t.Helper()
	equal(r.t, "the reload", r.reload("%s", s.config(keys)), nil)
	return r.tryLogin()
}

// outlivesItsToken reports whether a call works once the access token has ended.
func (r *rig) outlivesItsToken(s *standIn) bool {
	r.awaitState("up", relay.Connected)
	s.expireAccessTokens()
	return r.connect(client{Modern: true}).Call("up__read", `{"tag":"ran"}`).Text() == "ran"
}

// connectUser connects a user's own account, and returns their client.
func (r *rig) connectUser(user string) *client {
	r.t.Helper()
	c := r.as(user, true)
	page := connectWithKey(mcptest.NewBrowser(r.t, user), linkIn(c.Call("up__connect", "{}")), user+"-key")
	contains(r.t, "the last page", page.Body, "is connected")
	equal(r.t, "the first call", c.Call("up__read", "{}").Reason(), "")
	return c
}

func TestEachRefusalAtEntraNamesItsRemedy(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, likeEntra(clientKey{}))
	r := start(t, "%s", s.config(ownClient))
	contains(t, "for every tenant", r.tryLogin(), "{tenantid}", "set oauth.issuer")
	s.change(func() { s.rules.named = "tenant" })
	contains(t, "with no declared PKCE", r.tryLogin(), "PKCE", "set oauth.issuer", s.Issuer)
	contains(t, "with resource", r.loginWith(s, ownClient+", issuer: 'BASE/tenant/v2.0'"), "oauth.send_resource: false")
}

func TestALoginAtEntraIsRenewed(t *testing.T) {
	t.Parallel()
	key := newClientKey(t)
	for name, keys := range map[string]string{
		"one tenant":           "issuer: 'BASE/tenant/v2.0'",
		"every tenant":         "issuer: 'BASE/common/v2.0'",
		"configured endpoints": "authorize_url: 'BASE/authorize', token_url: 'BASE/token', offline_access: true",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStandIn(t, likeEntra(key))
			r := start(t, "%s", s.config("client_id: gateway, send_resource: false, private_key: "+quote(key.file)+", "+keys))
			r.logIn()
			equal(t, "the scope", s.received("/authorize")[0].Get("scope"), "api://app/use offline_access")
			equal(t, "renewed", r.outlivesItsToken(s), true)
			_, ended := r.api(http.MethodPost, "servers/up/logout", adminToken)
			equal(t, "a logout with nowhere to revoke", strings.TrimSpace(ended), "{}")
		})
	}
}

func TestOnBehalfOfPresentsEachCallersTokenForTheConfiguredScope(t *testing.T) {
	t.Parallel()
	key, corp := newClientKey(t), mcptest.NewProvider(t, mcptest.Habits{})
	s := newStandIn(t, likeEntra(key))
	s.change(func() { s.rules.named = "tenant" })
	keys := "grant: on_behalf_of, client_id: gateway, scope: 'api://app/.default', private_key: " + quote(key.file)
	callers := fmt.Sprintf("auth: {oidc: [%s], api_keys: [{subject: ci, key: ci-key}]}\n", issuer(corp, "corp"))
	r := start(t, "%s", callers+s.config(keys))
	equal(t, "tools, at an issuer that only the upstream names", len(r.connect(client{Header: bearer(tokenOf(corp, "eve"))}).Names()), 0)
	equal(t, "tokens sent there", len(s.received("/token")), 0)

	equal(t, "the reload", r.reload("%s", callers+s.config(keys+", issuer: 'BASE/tenant/v2.0'")), nil)
	for i, user := range []string{"alice", "bob"} {
		token := tokenOf(corp, user)
		equal(t, user, r.connect(client{Modern: true, Header: bearer(token)}).Call("up__read", `{"tag":"ran"}`).Text(), "ran")
		sent := strings.TrimPrefix(s.up.Received("tools/call")[i].Header.Get("Authorization"), "Bearer ")
		s.change(func() {
			equal(t, "the grant", s.access[sent].Get("grant_type"), "urn:ietf:params:oauth:grant-type:jwt-bearer")
			equal(t, "whose token was traded", s.access[sent].Get("assertion"), token)
			equal(t, "the scope", s.access[sent].Get("scope"), "api://app/.default")
		})
	}
	equal(t, "a key's tools", len(r.as("ci", true).Names()), 0)

	s.change(func() { s.rules.demands = "https://graph.test/.default" })
	before := len(s.received("/token"))
	r.connect(client{Modern: true, Header: bearer(tokenOf(corp, "bob"))}).Call("up__write", "{}")
	equal(t, "requests for a scope that the upstream chose", len(s.received("/token")), before)
}

func TestOktaGetsAssertionsForTheEndpointThatTheyGoTo(t *testing.T) {
	t.Parallel()
	key := newClientKey(t)
	s := newStandIn(t, likeOkta(key, "k1"))
	r := start(t, "%s", s.config("client_id: gateway, key_id: k1, private_key: "+quote(key.file)))
	r.logIn()
	equal(t, "renewed", r.outlivesItsToken(s), true)
	equal(t, "token requests, of which only the first was refused", len(s.received("/token")), 3)
	r.api(http.MethodPost, "servers/up/logout", adminToken)
	equal(t, "live tokens after the logout", s.liveTokens(), 0)
}

func TestALoginWithNoRefreshTokenSaysSoAndGoogleCanBeAskedForOne(t *testing.T) {
	t.Parallel()
	const warning = "gave no refresh token"
	s := newStandIn(t, likeGoogle())
	r := start(t, "%s", s.config(ownClient))
	contains(t, "the last page", r.tryLogin(), "is connected", warning, "authorize_params")
	_, login := r.api(http.MethodGet, "servers/up/login", adminToken)
	contains(t, "the API", textAt(login, "warning"), warning)
	contains(t, "the status", strings.Join(r.server("up").LoginWarnings, ""), warning)
	equal(t, "renewed", r.outlivesItsToken(s), false)

	lacks(t, "the last page", r.loginWith(s, ownClient+", authorize_params: {access_type: offline, prompt: consent}"), warning)
	equal(t, "renewed", r.outlivesItsToken(s), true)
	equal(t, "the status", r.server("up").LoginWarnings, nil)

	equal(t, "the reload", r.reload("%s", staff+s.config(ownClient+", per_user: true")), nil)
	r.connectUser("bob")
	contains(t, "the status", strings.Join(r.server("up").LoginWarnings, ""), "no refresh token for 1 of the users")
}

func TestOfflineAccessAndItsPromptCanBeLeftOutAtKeycloak(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, likeKeycloak())
	r := start(t, "%s", s.config(ownClient))
	contains(t, "by default", r.tryLogin(), "invalid_scope", "oauth.offline_access: false")
	r.loginWith(s, ownClient+", authorize_params: {prompt: ''}")
	contains(t, "without it", r.loginWith(s, "offline_access: false"), "is connected")
	var asked []string
	for _, form := range s.received("/authorize") {
		asked = append(asked, fmt.Sprint(form["scope"], form["prompt"]))
	}
	equal(t, "scopes and prompts", asked, []string{"[mcp offline_access] [consent]", "[mcp offline_access] []", "[mcp] []"})
	equal(t, "the registered scope", s.received("/clients-registrations/openid-connect")[0].Get("scope"), "")
	equal(t, "renewed", r.outlivesItsToken(s), true)
}

func TestMetadataThatNamesAnotherIssuerIsUsedOnlyIfTheConfigNamesThatOne(t *testing.T) {
	t.Parallel()
	rules := providerRules{named: "alias", metadata: func(r *http.Request) map[string]any {
		return map[string]any{"issuer": "http://" + r.Host + "/hidden"}
	}}
	s := newStandIn(t, rules)
	r := start(t, "%s", s.config(ownClient))
	contains(t, "by default", r.tryLogin(), "names another issuer", "set oauth.issuer")
	lacks(t, "with a third issuer", r.loginWith(s, ownClient+", issuer: 'BASE/third'"), "is connected")
	contains(t, "with that issuer", r.loginWith(s, ownClient+", issuer: 'BASE/hidden'"), "is connected")
	equal(t, "renewed", r.outlivesItsToken(s), true)

	s.change(func() { s.rules.named = "impostor" })
	contains(t, "when another claims the name", r.tryLogin(), "its authorization server changed")
}

func TestAnIssuerThatIsDownIsNotReplacedByAHostThatClaimsItsName(t *testing.T) {
	t.Parallel()
	down := mcptest.NewProvider(t, mcptest.Habits{Down: true})
	s := newStandIn(t, providerRules{named: "alias", metadata: func(*http.Request) map[string]any {
		return map[string]any{"issuer": down.URL}
	}})
	r := start(t, "%s", s.config(ownClient+", issuer: "+quote(down.URL)))
	contains(t, "the login", r.tryLogin(), "HTTP 503")
}

func TestTheScopeIsRegisteredAndAWiderOneIsRegisteredAgain(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, providerRules{})
	s.change(func() {
		s.rules.refuse = func(r *http.Request) string {
			for _, scope := range strings.Fields(r.Form.Get("scope")) {
				if r.URL.Path == "/authorize" && !hasScope(url.Values{"scope": {s.clients[r.Form.Get("client_id")]}}, scope) {
					return "invalid_scope"
				}
			}
			return ""
		}
	})
	r := start(t, "%s", s.config(""))
	r.logIn()
	r.logIn()
	equal(t, "registrations", len(s.received("/register")), 1)
	s.change(func() { s.rules.scopes = "write" })
	r.logIn()
	equal(t, "the second registration", s.received("/register")[1].Get("scope"), "mcp offline_access write")
}

func TestAProviderThatRefusesToRegisterAScopeIsAskedWithout(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, providerRules{refuse: func(r *http.Request) string {
		if r.URL.Path == "/register" && r.Form.Get("scope") != "" {
			return "invalid_client_metadata"
		}
		return ""
	}})
	start(t, "%s", s.config("")).logIn()
	equal(t, "registrations", len(s.received("/register")), 2)
}

func TestAForgottenRegistrationIsMadeAgainOnce(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, providerRules{})
	r := start(t, "%s", staff+s.config("per_user: true"))
	alice := r.connectUser("alice")
	s.change(func() { clear(s.clients) })
	r.connectUser("bob")
	s.expireAccessTokens()
	link := linkIn(alice.Call("up__read", "{}"))
	contains(t, "alice's last page", connectWithKey(mcptest.NewBrowser(t, "alice"), link, "alice-key").Body, "is connected")
	equal(t, "registrations", len(s.received("/register")), 2)
}

func TestALastingRefusalOfARefreshEndsInAConnectLinkAndAnOutageDoesNot(t *testing.T) {
	t.Parallel()
	type outcome struct {
		Reason     string
		Link, Kept bool
	}
	ended, refused, outage := outcome{"login_required", true, false}, outcome{"login_required", true, true}, outcome{"unavailable", false, true}
	for _, c := range []struct {
		status int
		code   string
		want   outcome
	}{
		{400, "interaction_required", ended},
		{401, "invalid_client", refused},
		{400, "a_code_of_its_own", refused},
		{400, "temporarily_unavailable", outage},
		{403, " ", outage},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			t.Parallel()
			s := newStandIn(t, providerRules{refusalStatus: c.status})
			r := start(t, "%s", staff+s.config(ownClient+", per_user: true"))
			bob := r.connectUser("bob")
			s.change(func() { s.rules.refuse = func(*http.Request) string { return c.code } })
			s.expireAccessTokens()
			answer := bob.Call("up__read", "{}")
			equal(t, "the status warns", r.server("up").LoginWarnings != nil, c.want == refused)
			s.change(func() { s.rules.refuse = nil })
			r.restart()
			kept := r.as("bob", true).Call("up__read", `{"tag":"ran"}`).Text() == "ran"
			equal(t, "the outcome", outcome{answer.Reason(), linkIn(answer) != "", kept}, c.want)
		})
	}
}

func TestDisconnectingRevokesOnlyThatUsersTokensAndSaysIfItCannot(t *testing.T) {
	t.Parallel()
	// Like the logins that the release stored, these are made with no revocation endpoint.
	s := newStandIn(t, providerRules{metadata: func(*http.Request) map[string]any { return map[string]any{"revocation_endpoint": nil} }})
	r := start(t, "%s", staff+s.config(ownClient+", per_user: true"))
	alice := r.connectUser("alice")
	r.connectUser("bob")
	s.change(func() { s.rules.metadata = nil })
	_, answer := r.api(http.MethodPost, "servers/up/logout", "bob-key")
	equal(t, "the warning", textAt(answer, "warning"), "")
	equal(t, "live tokens", s.liveTokens(), 2)
	equal(t, "the client's secret", s.received("/revoke")[0].Get("client_secret"), "hush-hush")
	equal(t, "alice meanwhile", alice.Call("up__read", "{}").Reason(), "")

	s.change(func() { s.rules.refuse = func(*http.Request) string { return "server_error" } })
	status, answer := r.api(http.MethodPost, "servers/up/logout", "alice-key")
	equal(t, "the status", status, http.StatusOK)
	contains(t, "the warning", textAt(answer, "warning"), "could not revoke", "server_error")
	equal(t, "her list", alice.Names(), []string{"up__connect"})
}
