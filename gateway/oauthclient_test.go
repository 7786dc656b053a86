package gateway_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// This file is a client of the gateway's authorization server, and a provider for that server to use.

const (
	appRedirect = "http://127.0.0.1:1/done"
	appVerifier = "a-verifier-that-has-the-forty-three-characters-needed"
	// keySignIn is a config in which people sign in with their key. It takes more keys of authorization_server.
	keySignIn = "auth: {api_keys: [{subject: alice, key: alice-key}], authorization_server: {enabled: true, %s}}\n"
)

// oauthApp is a registered client.
type oauthApp struct {
	t        *testing.T
	base, id string
}

// tokens is the answer of an OAuth endpoint.
type tokens struct {
	Status      int    `json:"-"`
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ExpiresIn   int    `json:"expires_in"`
	ClientID    string `json:"client_id"`
	Secret      string `json:"client_secret"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

// outcome also shows a token that came with an error.
func (a tokens) outcome() string {
	return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Error, map[bool]string{true: "tokens"}[a.Access+a.Refresh != ""]))
}

func postOAuth(t *testing.T, address, contentType, body string) (answer tokens) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return tokens{Error: err.Error()}
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&answer)
	answer.Status = response.StatusCode
	return answer
}

func (r *rig) register(metadata string) tokens {
	return postOAuth(r.t, r.front.URL+"/oauth/register", "application/json", metadata)
}

func (r *rig) newApp() oauthApp {
	r.t.Helper()
	answer := r.register(`{"client_name":"App","redirect_uris":["http://127.0.0.1/done"]}`)
	equal(r.t, "the registration", answer.outcome(), "201")
	return oauthApp{r.t, r.front.URL, answer.ClientID}
}

// changed returns the parameters with changes, which come in pairs. An empty value removes its parameter.
func changed(params url.Values, changes []string) string {
	for ; len(changes) > 0; changes = changes[2:] {
		params.Set(changes[0], changes[1])
	}
	maps.DeleteFunc(params, func(_ string, values []string) bool { return values[0] == "" })
	return params.Encode()
}

func (a oauthApp) authorizeURL(changes ...string) string {
	return a.base + "/oauth/authorize?" + changed(url.Values{
		"client_id": {a.id}, "response_type": {"code"}, "redirect_uri": {appRedirect}, "state": {"a b&c"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(appVerifier)}, "code_challenge_method": {"S256"},
	}, changes)
}

func appBrowser(t *testing.T, user string) *mcptest.Browser {
	b := mcptest.NewBrowser(t, user)
	b.StopAt = "/done"
	return b
}

// consentForm returns the form of a consent page, as Allow sends it.
func consentForm(t *testing.T, page mcptest.Page, key string) url.Values {
	t.Helper()
	match := regexp.MustCompile(`name="request" value="([^"]+)"`).FindStringSubmatch(page.Body)
	if match == nil {
		t.Fatalf("not the consent page: %d %s %s", page.Status, page.Header.Get("Location"), page.Body)
	}
	return url.Values{"request": {html.UnescapeString(match[1])}, "decision": {"allow"}, "key": {key}}
}

func (a oauthApp) allow(b *mcptest.Browser, changes ...string) mcptest.Page {
	a.t.Helper()
	return b.Submit(a.base+"/oauth/authorize", consentForm(a.t, b.Open(a.authorizeURL(changes...)), b.User+"-key"))
}

func answerIn(page mcptest.Page) url.Values {
	location, _ := url.Parse(page.Header.Get("Location"))
	return location.Query()
}

func (a oauthApp) code(user string, changes ...string) string {
	a.t.Helper()
	page := a.allow(appBrowser(a.t, user), changes...)
	if !answerIn(page).Has("code") {
		a.t.Fatalf("no code: %d %s %s", page.Status, page.Header.Get("Location"), page.Body)
	}
	return answerIn(page).Get("code")
}

func (a oauthApp) post(path string, form url.Values, changes ...string) tokens {
	form.Set("client_id", a.id)
	return postOAuth(a.t, a.base+path, "application/x-www-form-urlencoded", changed(form, changes))
}

func (a oauthApp) redeem(code string, changes ...string) tokens {
	return a.post("/oauth/token", url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {appVerifier}, "redirect_uri": {appRedirect},
	}, changes...)
}

func (a oauthApp) signIn(user string, changes ...string) tokens {
	a.t.Helper()
	answer := a.redeem(a.code(user, changes...))
	if answer.Access == "" {
		a.t.Fatalf("no token: %+v", answer)
	}
	return answer
}

func (a oauthApp) refresh(token string, changes ...string) tokens {
	return a.post("/oauth/token", url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}}, changes...)
}

func (a oauthApp) revoke(token string) tokens {
	return a.post("/oauth/revoke", url.Values{"token": {token}})
}

// listAt lists the tools at /mcp, or with a suffix at a view.
func (r *rig) listAt(token string, suffix ...string) response {
	c := client{URL: r.url + strings.Join(suffix, ""), Modern: true, Header: bearer(token)}
	return c.Connect(r.t).Request("tools/list", "{}")
}

// companyProvider is a Provider whose access tokens are opaque, and whose users and habits can change.
type companyProvider struct {
	*mcptest.Provider

	mu     sync.Mutex
	quirks quirks
}

type quirks struct {
	// claims are in each ID token, and userInfo is the answer of that endpoint.
	claims   map[string]any
	userInfo string
	// omit is a member that token responses lack.
	omit string
	// refuseOffline answers offline_access with invalid_scope.
	refuseOffline bool
	// tokenError is the token endpoint's answer, under tokenStatus or else 400.
	tokenError  string
	tokenStatus int
	// lifetime is that of access tokens, in seconds.
	lifetime int
}

func newCompanyProvider(t *testing.T, q quirks) *companyProvider {
	p := &companyProvider{Provider: mcptest.NewProvider(t, mcptest.Habits{})}
	front := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(front.Close)
	p.URL = front.URL
	p.set(q)
	return p
}

func (p *companyProvider) set(q quirks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quirks = q
	p.Behave(mcptest.Habits{Lifetime: q.lifetime, IDClaims: func(_, _ string) map[string]any { return q.claims }})
}

func (p *companyProvider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	q := p.quirks
	p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch path := r.URL.Path; {
	case path == "/userinfo":
		_, _ = io.WriteString(w, q.userInfo)
	case path == "/token" && q.tokenError != "":
		w.WriteHeader(cmp.Or(q.tokenStatus, http.StatusBadRequest))
		fmt.Fprintf(w, `{"error":%q}`, q.tokenError)
	case path == "/authorize" && q.refuseOffline && strings.Contains(r.FormValue("scope"), "offline_access"):
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?error=invalid_scope&state="+r.FormValue("state"), http.StatusFound)
	case path == "/token", path == "/.well-known/openid-configuration":
		recorder := httptest.NewRecorder()
		p.ServeHTTP(recorder, r)
		members := map[string]any{"userinfo_endpoint": p.URL + "/userinfo", "scopes_supported": []string{"offline_access"}}
		_ = json.Unmarshal(recorder.Body.Bytes(), &members)
		delete(members, q.omit)
		w.WriteHeader(recorder.Code)
		_ = json.NewEncoder(w).Encode(members)
	default:
		p.ServeHTTP(w, r)
	}
}

// config has people sign in at the provider. It takes more keys of the issuer's entry and of authorization_server.
func (p *companyProvider) config(entry, server string) string {
	return fmt.Sprintf(`auth:
  oidc: [{issuer: %q, audience: gateway, %s}]
  console_login: {issuer: %[1]q, client_id: console, client_secret: secret}
  authorization_server: {enabled: true, %[3]s}
`, p.URL, entry, server)
}

func inGroups(groups ...string) map[string]any { return map[string]any{"groups": groups} }
