package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/guarded"
)

// Login holds the parameters that start an OAuth login.
type Login struct {
	// User is a caller's id, or "" for the shared login.
	User string
	// State comes back with the answer. Browser, if set, is a secret that only the browser that started has.
	State, Browser string
	// Callback is the gateway's own redirect URI, and DocumentURL its client ID metadata document, if it has one.
	Callback, DocumentURL string
}

// pending is a login that waits for the user to approve it. An account has one at a time.
type pending struct {
	Login       Login  `json:"login"`
	Verifier    string `json:"verifier"`
	NamesItself bool   `json:"names_itself"`
	Grant       grant  `json:"grant"`
}

func pendingKey(a *account) string { return keyOf("pending", a.key) }

// Redirect returns where the provider will send the browser back to.
func (c *Client) Redirect(callback string) string { return cmp.Or(c.settings.RedirectURI, callback) }

// Begin returns the address at which a person approves the login.
func (c *Client) Begin(ctx context.Context, login Login) (string, error) {
	if !c.Interactive() {
		return "", fmt.Errorf("it uses the grant %s, which takes no login", c.settings.Grant)
	}
	p, err := c.discover(ctx)
	if err != nil {
		return "", err
	}
	address, err := url.Parse(p.AuthorizeURL)
	switch {
	case err != nil || address.Host == "":
		return "", errors.New("its authorization server names no authorization endpoint")
	// Entra has PKCE and does not say so. To name the issuer in the config is to vouch for that.
	case len(p.PKCEMethods) == 0 && c.settings.Issuer == "":
		return "", fmt.Errorf("its authorization server does not declare PKCE; if it has it all the same, as Entra does, "+
			"set oauth.issuer to %.200q", p.Issuer)
	case len(p.PKCEMethods) > 0 && !slices.Contains(p.PKCEMethods, "S256"):
		return "", errors.New("its authorization server does not declare PKCE with S256; if it has it all the same, " +
			"set oauth.authorize_url and oauth.token_url")
	case !p.configured:
		if err := guarded.Vet(ctx, c.http, address); err != nil {
			return "", err
		}
	}
	a := c.account(login.User)
	g := grant{
		Issuer: p.Issuer, TokenURL: p.TokenURL, Claimant: p.claimant(), RevokeURL: p.RevokeURL,
		Resource: p.resource, Redirect: c.Redirect(login.Callback),
	}
	g.Scopes, err = c.loginScopes(p, a)
	if err != nil {
		return "", err
	}
	g.Client, err = c.register(ctx, p, g, login.DocumentURL)
	if err != nil {
		return "", err
	}
	waiting := pending{Login: login, Verifier: newVerifier(), NamesItself: p.NamesItself, Grant: g}
	address.RawQuery = c.authorizeQuery(p, address.Query(), waiting).Encode()
	a.busy.Lock()
	defer a.busy.Unlock()
	return address.String(), c.vault.put(pendingKey(a), waiting, c.settings.Timeout)
}

func newVerifier() string { return rand.Text() + rand.Text() }

const offlineAccess = "offline_access"

// loginScopes returns what an account's next login asks for.
func (c *Client) loginScopes(p *provider, a *account) ([]string, error) {
	a.busy.Lock()
	defer a.busy.Unlock()
	earlier, err := c.load(a)
	if err != nil {
		return nil, err
	}
	if earlier.Issuer != p.Issuer {
		earlier = new(grant)
	}
	scopes := c.scopes(p, *earlier)
	switch offline := c.settings.OfflineAccess; {
	case offline == nil && slices.Contains(p.Scopes, offlineAccess), offline != nil && *offline:
		scopes = union(scopes, []string{offlineAccess})
	case offline != nil && !slices.Contains(c.settings.Scope, offlineAccess):
		scopes = slices.DeleteFunc(scopes, func(scope string) bool { return scope == offlineAccess })
	}
	return scopes, nil
}

// authorizeQuery adds a login's parameters to those that the authorization endpoint's own address has.
func (c *Client) authorizeQuery(p *provider, query url.Values, waiting pending) url.Values {
	// OpenID has a provider ignore offline_access without this prompt. Entra does not, and the prompt
	// stops every user there who may not give consent, even after an admin has.
	if c.settings.OfflineAccess == nil && slices.Contains(p.Scopes, offlineAccess) && p.EntraCloud == "" {
		query.Set("prompt", "consent")
	}
	for name, value := range c.settings.AuthorizeParams {
		query.Set(name, value)
		if value == "" {
			query.Del(name)
		}
	}
	g := waiting.Grant
	c.setScopeAndAudience(query, g.Scopes)
	query.Set("response_type", "code")
	query.Set("client_id", g.Client.ID)
	query.Set("redirect_uri", g.Redirect)
	query.Set("state", waiting.Login.State)
	query.Set("code_challenge", oauth2.S256ChallengeFromVerifier(waiting.Verifier))
	query.Set("code_challenge_method", "S256")
	if c.sendsResource() {
		query.Set("resource", g.Resource)
	}
	return query
}

// ErrNotPending is for an answer to no login that is waiting.
var ErrNotPending = errors.New("this login has expired, was already finished, or was started in another browser; " +
	"start it again")

// Finish takes the query that the browser came back with. It works once.
func (c *Client) Finish(ctx context.Context, user, browser string, query url.Values) error {
	a := c.account(user)
	release, err := c.lockAccount(a)
	if err != nil {
		return err
	}
	defer release()
	var waiting pending
	if err := c.vault.get(pendingKey(a), &waiting); err != nil {
		return err
	}
	same := func(x, y string) bool { return subtle.ConstantTimeCompare([]byte(x), []byte(y)) == 1 }
	// Without the browser's secret, one user could have another approve a login that the first began.
	if login := waiting.Login; login.State == "" || !same(login.State, query.Get("state")) ||
		(login.Browser != "" && !same(login.Browser, browser)) {
		return ErrNotPending
	}
	if err := c.vault.delete(pendingKey(a)); err != nil {
		return err
	}
	g := waiting.Grant
	namesIssuer := len(query["iss"]) == 1 && answersFor(g.Issuer, query.Get("iss"))
	switch {
	case (waiting.NamesItself || (query.Has("iss") && g.Issuer != "")) && !namesIssuer:
		return errors.New("the answer does not name the authorization server that was asked, and is ignored")
	case query.Has("error") || query.Get("code") == "":
		return c.deniedLogin(g, query.Get("error"), query.Get("error_description"))
	}
	g.LoggedInAt = time.Now()
	granted, err := c.redeemCode(ctx, g, query.Get("code"), waiting.Verifier)
	if refusesClient(err) {
		err = errors.Join(err, c.forgetRegistration(g))
	}
	if err != nil {
		return err
	}
	return c.save(a, granted)
}

func (c *Client) redeemCode(ctx context.Context, g grant, code, verifier string) (*grant, error) {
	return c.redeem(ctx, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "redirect_uri": {g.Redirect}, "code_verifier": {verifier},
	})
}

// deniedLogin returns the error for a login that came back with no code. If the client's
// registration may be at fault, the next login makes another.
func (c *Client) deniedLogin(g grant, code, description string) error {
	remedy := remedyFor(code)
	if code == "invalid_scope" && slices.Contains(g.Scopes, offlineAccess) {
		remedy = "; if the client may not have the scope offline_access, set oauth.offline_access: false"
	}
	err := fmt.Errorf("the authorization server answered %.100q %.300s%s", code, description, remedy)
	if code == "invalid_scope" || code == "invalid_client" || code == "unauthorized_client" {
		return errors.Join(err, c.forgetRegistration(g))
	}
	return err
}

// LoggedInAt returns when an account last logged in, or zero if it has no tokens.
func (c *Client) LoggedInAt(user string) time.Time {
	a := c.account(user)
	g := a.grant.Load()
	if g == nil || c.vault.shared {
		a.busy.Lock()
		defer a.busy.Unlock()
		g, _ = c.load(a)
	}
	if g == nil || (g.Refresh == "" && !g.validUntil(g.Expiry)) {
		return time.Time{}
	}
	return g.LoggedInAt
}
