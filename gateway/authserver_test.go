package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAClientFindsTheAuthorizationServerAndSignsInWithAKey(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, keySignIn+"mcp_servers: {up: {%s, identity_header: {name: X-User, value_from: subject}}}", "", up.Config)
	base, b := r.front.URL, appBrowser(t, "alice")
	const resourcePath = "/.well-known/oauth-protected-resource/mcp"
	contains(t, "the challenge", r.listAt("none").Header.Get("WWW-Authenticate"), base+resourcePath)
	equal(t, "the resource's server", textAt(b.Open(base+resourcePath).Body, "authorization_servers", "0"), base)
	equal(t, "the issuer", textAt(b.Open(base+"/.well-known/oauth-authorization-server").Body, "issuer"), base)

	app := r.newApp()
	for _, key := range []string{"wrong", adminToken} {
		page := b.Submit(base+"/oauth/authorize", consentForm(t, b.Open(app.authorizeURL()), key))
		equal(t, "the key "+key, page.Status, http.StatusUnauthorized)
	}
	answer := answerIn(app.allow(b, "resource", r.url))
	equal(t, "the state", answer.Get("state"), "a b&c")
	equal(t, "iss", answer.Get("iss"), base)
	signedIn := app.redeem(answer.Get("code"), "resource", r.url)
	equal(t, "expires_in", signedIn.ExpiresIn, 3600)

	// The caller is the key's, so the key's session goes on.
	c := r.connect(client{Header: bearer("alice-key")})
	c.Header = bearer(signedIn.Access)
	equal(t, "a call", c.Call("up__read", `{"tag":"ran"}`).Text(), "ran")
	equal(t, "the user", up.Received("tools/call")[0].Header.Get("X-User"), "alice")

	_, trail := r.api(http.MethodGet, "audit", adminToken)
	contains(t, "the audit trail", trail, "logged_in", "the code went to 127.0.0.1:1")
	_ = r.reload("%s", strings.Replace(fmt.Sprintf(keySignIn, ""), "alice-key", "another-key", 1))
	equal(t, "the token of a removed key", r.listAt(signedIn.Access).Status, http.StatusUnauthorized)
	equal(t, "its refresh", app.refresh(signedIn.Refresh).outcome(), "400 invalid_grant")
}

func TestASignInOpensOnlyMCP(t *testing.T) {
	t.Parallel()
	r := start(t, "%s", newCompanyProvider(t, quirks{}).config("", ""))
	app, b := r.newApp(), appBrowser(t, "alice")
	signedIn := app.redeem(answerIn(app.allow(b)).Get("code"))
	equal(t, "/mcp", r.listAt(signedIn.Access).Status, http.StatusOK)
	equal(t, "the console", b.Open(r.front.URL+"/console/").Status, http.StatusUnauthorized)
	status, _ := r.api(http.MethodPost, "console", signedIn.Access)
	equal(t, "the API", status, http.StatusUnauthorized)
	equal(t, "a refresh token at /mcp", r.listAt(signedIn.Refresh).Status, http.StatusUnauthorized)
}

func TestSwitchingTheAuthorizationServerOffEndsItsTokensAndStreams(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "")
	token := r.newApp().signIn("alice").Access
	stream := r.connect(client{Modern: true, Header: bearer(token)}).Listen(`{"toolsListChanged":true}`)
	equal(t, "the reload", r.reload(twoUsers), nil)
	awaitStreamEnd(t, stream)
	equal(t, "the token", r.listAt(token).Status, http.StatusUnauthorized)
	equal(t, "a registration", r.register("{}").Status, http.StatusNotFound)
}

func awaitStreamEnd(t *testing.T, stream *mcptest.Listener) {
	t.Helper()
	mcptest.Eventually(t, "the stream ends", func() bool {
		select {
		case <-stream.Done:
			return true
		default:
			return false
		}
	})
	equal(t, "the stream had opened with", stream.Final.Status, http.StatusOK)
}

// CVE-2025-4143.
func TestAnUnregisteredRedirectIsNeverRedirectedTo(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "")
	app, b := r.newApp(), appBrowser(t, "alice")
	for _, uri := range []string{"https://127.0.0.1:1/done", "http://127.0.0.2:1/done", appRedirect + "?next=1", "http://x@127.0.0.1:1/done"} {
		for _, responseType := range []string{"code", "token"} {
			page := b.Open(app.authorizeURL("redirect_uri", uri, "response_type", responseType))
			equal(t, uri, page.Status, http.StatusBadRequest)
			lacks(t, uri, page.Body, "/done", "<form")
		}
	}
	equal(t, "two of them", b.Open(app.authorizeURL()+"&redirect_uri=x").Status, http.StatusBadRequest)
	equal(t, "an unknown client", b.Open(app.authorizeURL("client_id", "stranger")).Status, http.StatusBadRequest)

	const site = "https://127.0.0.1:1/done"
	app.id = r.register(`{"redirect_uris":["` + site + `"]}`).ClientID
	page := b.Open(app.authorizeURL("redirect_uri", site, "response_type", "token"))
	equal(t, "a bad request of a site that registered itself", page.Status, http.StatusBadRequest)
	contains(t, "its page", page.Body, site+"?error=unsupported_response_type")
}

// CVE-2025-4144.
func TestACodeNeedsItsVerifierAndClientAndWorksOnce(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "")
	app := r.newApp()
	for _, change := range [][]string{{"code_challenge", ""}, {"code_challenge_method", "plain"}, {"code_challenge_method", ""}} {
		equal(t, fmt.Sprint(change), answerIn(appBrowser(t, "").Open(app.authorizeURL(change...))).Get("error"), "invalid_request")
	}
	code := app.code("alice")
	for _, c := range []struct{ name, value, want string }{
		{"code_verifier", "", "400 invalid_request"},
		{"code_verifier", appVerifier + "x", "400 invalid_grant"},
		{"redirect_uri", "http://127.0.0.1:2/done", "400 invalid_grant"},
		{"client_id", r.newApp().id, "400 invalid_grant"},
		{"client_id", "stranger", "401 invalid_client"},
		{"code", code + "x", "400 invalid_grant"},
		{"grant_type", "password", "400 unsupported_grant_type"},
	} {
		equal(t, c.name+"="+c.value, app.redeem(code, c.name, c.value).outcome(), c.want)
	}
	equal(t, "the code as a refresh token", app.refresh(code).outcome(), "400 invalid_grant")
	first := app.redeem(code)
	equal(t, "the code again, by someone with no verifier", app.redeem(code, "code_verifier", appVerifier+"x").outcome(), "400 invalid_grant")
	equal(t, "the token", r.listAt(first.Access).Status, http.StatusOK)
	equal(t, "the code again", app.redeem(code).outcome(), "400 invalid_grant")
	equal(t, "the token after that", r.listAt(first.Access).Status, http.StatusUnauthorized)
}

// GHSA-c2jp-c369-7pvx. The provider approves every sign-in unasked, as one does that remembers consent.
func TestEveryClientNeedsConsentWhateverTheProviderRemembers(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{})
	r := start(t, "%s", p.config("", ""))
	b := appBrowser(t, "alice")
	equal(t, "the first client has a code", answerIn(r.newApp().allow(b)).Has("code"), true)
	form := consentForm(t, b.Open(r.newApp().authorizeURL("prompt", "none")), "")
	skipped := b.Open(r.front.URL + "/oauth/callback?code=x&state=" + form.Get("request"))
	equal(t, "the consent page's request as the provider's state", skipped.Status, http.StatusBadRequest)
	form.Set("decision", "deny")
	denied := answerIn(b.Submit(r.front.URL+"/oauth/authorize", form))
	equal(t, "a denial", denied.Get("error")+denied.Get("code"), "access_denied")
	equal(t, "sign-ins at the provider", len(p.Requests("authorization_code")), 1)
}

// GHSA-rww4-4w9c-7733.
func TestConsentCountsOnlyInTheBrowserThatGaveIt(t *testing.T) {
	t.Parallel()
	r := start(t, "%s", newCompanyProvider(t, quirks{}).config("", ""))
	app, mallory, alice := r.newApp(), appBrowser(t, "mallory"), appBrowser(t, "alice")
	alice.Open(app.authorizeURL()) // so she has a cookie of her own
	form := consentForm(t, mallory.Open(app.authorizeURL()), "")
	equal(t, "another's form", alice.Submit(app.base+"/oauth/authorize", form).Status, http.StatusBadRequest)
	mallory.StopAt = "/authorize"
	atProvider := mallory.Submit(app.base+"/oauth/authorize", form).Header.Get("Location")
	equal(t, "another's link to the provider", alice.Open(atProvider).Status, http.StatusBadRequest)
	mallory.StopAt = "/done"
	equal(t, "one's own link gives a code", answerIn(mallory.Open(atProvider)).Has("code"), true)
}

// CVE-2025-69196.
func TestATokenIsOnlyForItsResource(t *testing.T) {
	t.Parallel()
	const views = "views: {a: {}, b: {}}\n"
	r := start(t, keySignIn+views, "")
	app := r.newApp()
	for _, foreign := range []string{"https://other.test/mcp", r.url + "/none", r.url + "x", r.front.URL + "0/mcp", r.url + "#a"} {
		equal(t, foreign, answerIn(appBrowser(t, "").Open(app.authorizeURL("resource", foreign))).Get("error"), "invalid_target")
		equal(t, foreign+" for a token", app.redeem(app.code("alice"), "resource", foreign).outcome(), "400 invalid_target")
	}
	held := app.signIn("alice", "resource", r.url+"/a/")
	for path, want := range map[string]int{"/a": http.StatusOK, "/b": http.StatusUnauthorized, "": http.StatusUnauthorized} {
		equal(t, "a view's token at /mcp"+path, r.listAt(held.Access, path).Status, want)
	}
	equal(t, "a refresh that widens", app.refresh(held.Refresh, "resource", r.url).outcome(), "400 invalid_target")
	whole := app.signIn("alice", "resource", r.url)
	equal(t, "the gateway's token at a view", r.listAt(whole.Access, "/b").Status, http.StatusOK)
	equal(t, "the reload", r.reload(keySignIn+"public_url: https://other.test", ""), nil)
	equal(t, "the token at another address", r.listAt(whole.Access).Status, http.StatusUnauthorized)
}

// Cloudflare's workers-oauth-provider 0.8.0 and 0.10.3.
func TestOnlyItsOwnClientEndsASignIn(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "")
	app, other := r.newApp(), r.newApp()
	laptop, phone := app.signIn("alice"), app.signIn("alice")
	for _, token := range []string{laptop.Access, laptop.Refresh} {
		equal(t, "another client's revocation", other.revoke(token).outcome(), "400 invalid_grant")
	}
	equal(t, "another client's refresh", other.refresh(laptop.Refresh).outcome(), "400 invalid_grant")
	equal(t, "the first device", r.listAt(laptop.Access).Status, http.StatusOK)
	laptop = app.refresh(laptop.Refresh)
	stream := r.connect(client{Modern: true, Header: bearer(laptop.Access)}).Listen(`{"toolsListChanged":true}`)

	equal(t, "its own revocation", app.revoke(laptop.Refresh).outcome(), "200")
	awaitStreamEnd(t, stream)
	equal(t, "its refresh", app.refresh(laptop.Refresh).outcome(), "400 invalid_grant")
	equal(t, "the second device", r.listAt(phone.Access).Status, http.StatusOK)
	equal(t, "an unknown token", app.revoke("unknown").outcome(), "200")
	equal(t, "an access token", app.revoke(phone.Access).outcome(), "200")
	r.restart()
	equal(t, "the revoked token after a restart", r.listAt(phone.Access).Status, http.StatusUnauthorized)
}

func TestRegistrationIsBoundedAndAClientsNameStaysText(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, `allowed_redirects: ["http://127.0.0.1/*"]`)
	uris := `"redirect_uris":["http://127.0.0.1/done"]`
	for body, want := range map[string]string{
		`[]`: "400 invalid_client_metadata",
		`{}`: "400 invalid_redirect_uri",
		`{"redirect_uris":["javascript://x/%0aalert(1)"]}`:                                            "400 invalid_redirect_uri",
		`{"redirect_uris":["https://other.test/done"]}`:                                               "400 invalid_redirect_uri",
		`{` + uris + `,"logo_uri":"` + strings.Repeat("x", 17<<10) + `"}`:                             "400 invalid_client_metadata",
		`{"redirect_uris":[` + strings.Repeat(`"http://127.0.0.1/a",`, 99) + `"http://127.0.0.1/a"]}`: "400 invalid_client_metadata",
	} {
		equal(t, fmt.Sprintf("%.60s", body), r.register(body).outcome(), want)
	}
	app := oauthApp{t, r.front.URL, r.register(`{"client_name":"<script>x</script>\u202e",` + uris + `}`).ClientID}
	page := appBrowser(t, "").Open(app.authorizeURL())
	contains(t, "the consent page", page.Body, "&lt;script&gt;x", "127.0.0.1:1", "nobody has checked")
	lacks(t, "the consent page", page.Body, "<script", "\u202e")
	contains(t, "its policy", page.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")

	signedIn := app.signIn("alice")
	equal(t, "the reload", r.reload(keySignIn, `allowed_redirects: ["https://app.test/done"]`), nil)
	equal(t, "a client that is no longer allowed", appBrowser(t, "").Open(app.authorizeURL()).Status, http.StatusBadRequest)
	equal(t, "its refresh", app.refresh(signedIn.Refresh).outcome(), "400 invalid_grant")
	for range 120 {
		r.register("{}")
	}
	equal(t, "a flood", r.register("{}").outcome(), "429 temporarily_unavailable")
}

func TestAClientWithASecretMustSendIt(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, `clients: [{client_id: cli, client_name: Ours, client_secret: "s+1", redirect_uris: ["http://127.0.0.1/done"]}]`)
	dynamic := r.register(`{"token_endpoint_auth_method":"client_secret_post","redirect_uris":["http://127.0.0.1/done"]}`)
	for id, secret := range map[string]string{"cli": "s+1", dynamic.ClientID: dynamic.Secret} {
		app := oauthApp{t, r.front.URL, id}
		code := app.code("alice")
		equal(t, "no secret", app.redeem(code).outcome(), "401 invalid_client")
		equal(t, "a wrong one", app.redeem(code, "client_secret", "wrong").outcome(), "401 invalid_client")
		signedIn := app.redeem(code, "client_secret", secret)
		equal(t, "the right one", signedIn.outcome(), "200 tokens")
		basic := &http.Request{Header: http.Header{}}
		basic.SetBasicAuth(id, url.QueryEscape(secret))
		form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {signedIn.Refresh}}
		page := appBrowser(t, "").Submit(app.base+"/oauth/token", form, "Authorization", basic.Header.Get("Authorization"))
		equal(t, "the secret in a header", page.Status, http.StatusOK)
	}
}

func TestAClientsMetadataURLCannotLeadToAPrivateAddress(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	private := httptest.NewUnstartedServer(http.NotFoundHandler())
	private.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	private.StartTLS()
	t.Cleanup(private.Close)
	r := start(t, keySignIn, "")
	app := oauthApp{t, r.front.URL, private.URL + "/client.json"}
	contains(t, "the page", appBrowser(t, "").Open(app.authorizeURL()).Body, "cannot fetch")
	contains(t, "the log", r.logged(), "it is a private address")
	equal(t, "connections", connections.Load(), 0)

	equal(t, "the reload", r.reload(keySignIn, "metadata_documents: false"), nil)
	contains(t, "the page", appBrowser(t, "").Open(app.authorizeURL()).Body, "is not known")
	contains(t, "the metadata", appBrowser(t, "").Open(app.base+"/.well-known/oauth-authorization-server").Body,
		`"client_id_metadata_document_supported":false`)
}

func TestAnAllowedOriginReachesTheClientEndpointsAndNotTheConsentPage(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn+"allowed_origins: [https://app.test]", "")
	for path, want := range map[string]string{"token": "https://app.test", "register": "https://app.test", "revoke": "https://app.test", "authorize": ""} {
		page := appBrowser(t, "").Submit(r.front.URL+"/oauth/"+path, nil, "Origin", "https://app.test")
		equal(t, path, page.Header.Get("Access-Control-Allow-Origin"), want)
		equal(t, path+" is refused", page.Status == http.StatusForbidden, want == "")
	}
}
