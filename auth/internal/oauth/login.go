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
	case !slices.Contains(p.PKCEMethods, "S256"):
		return "", errors.New("its authorization server does not declare PKCE; if it has it all the same, " +
			"set oauth.authorize_url and oauth.token_url")
	case !p.configured:
		if err := c.http.Transport.(network).vet(ctx, address); err != nil {
			return "", err
		}
	}
	g := grant{Issuer: p.Issuer, TokenURL: p.TokenURL, Resource: p.resource, Redirect: c.Redirect(login.Callback)}
	g.Client, err = c.register(ctx, p, g.Redirect, login.DocumentURL)
	if err != nil {
		return "", err
	}

	a := c.account(login.User)
	a.busy.Lock()
	defer a.busy.Unlock()
	earlier, err := c.load(a)
	if err != nil {
		return "", err
	}
	if earlier.Issuer != p.Issuer {
		earlier = new(grant)
	}
	query := address.Query()
	verifier := rand.Text() + rand.Text()
	g.Scopes = c.scopes(p, *earlier)
	if slices.Contains(p.Scopes, "offline_access") {
		// OpenID providers give a refresh token only with the user's express consent.
		g.Scopes = union(g.Scopes, []string{"offline_access"})
		query.Set("prompt", "consent")
	}
	c.setScopeAndAudience(query, g.Scopes)
	for name, value := range map[string]string{
		"response_type": "code", "client_id": g.Client.ID, "redirect_uri": g.Redirect, "state": login.State,
		"code_challenge": oauth2.S256ChallengeFromVerifier(verifier), "code_challenge_method": "S256",
	} {
		query.Set(name, value)
	}
	if c.settings.SendResource {
		query.Set("resource", g.Resource)
	}
	address.RawQuery = query.Encode()
	return address.String(), c.vault.put(pendingKey(a), pending{login, verifier, p.NamesItself, g}, c.settings.Timeout)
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
	switch {
	case (waiting.NamesItself || (query.Has("iss") && g.Issuer != "")) && !slices.Equal(query["iss"], []string{g.Issuer}):
		return errors.New("the answer does not name the authorization server that was asked, and is ignored")
	case query.Has("error") || query.Get("code") == "":
		return fmt.Errorf("the authorization server answered %.100q %.300s",
			query.Get("error"), query.Get("error_description"))
	}
	g.LoggedInAt = time.Now()
	granted, err := c.redeem(ctx, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {query.Get("code")}, "redirect_uri": {g.Redirect},
		"code_verifier": {waiting.Verifier},
	})
	if no, refused := errors.AsType[*refusal](err); refused && no.code == "invalid_client" {
		err = errors.Join(err, c.vault.delete(c.registrationKey(g.Issuer, g.Redirect)))
	}
	if err != nil {
		return err
	}
	return c.save(a, granted)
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

// Logout forgets an account's tokens. Logging out of the shared account also deletes
// the registration, and frees the configured client from its issuer.
func (c *Client) Logout(user string) error {
	a := c.account(user)
	release, err := c.lockAccount(a)
	if err != nil {
		return err
	}
	defer release()
	g, err := c.load(a)
	err = errors.Join(err, c.vault.delete(a.key), c.vault.delete(pendingKey(a)))
	if err != nil {
		return err
	}
	a.grant.Store(new(grant))
	if user != "" {
		return nil
	}
	return errors.Join(c.Unbind(), c.vault.delete(c.registrationKey(g.Issuer, g.Redirect)))
}

// Unbind lets the configured client be used with another issuer.
func (c *Client) Unbind() error { return c.vault.delete(c.issuerKey()) }
