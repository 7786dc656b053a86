package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// renew returns the grant with a new access token. Call it with busy held.
func (c *Client) renew(ctx context.Context, a *account, g grant, caller *identity.Caller) (*grant, error) {
	switch {
	case !c.Interactive():
		return c.obtain(ctx, g, caller)
	case g.Refresh != "":
		return c.refresh(ctx, a, g)
	case g.Ended:
		return nil, fmt.Errorf("%w that still works: the provider refused to renew the last one", errNoLogin)
	case g.Access != "":
		return nil, fmt.Errorf("%w that still works: the provider gave the last one no refresh token", errNoLogin)
	}
	return nil, errNoLogin
}

// refresh asks for a new login after any refusal by the provider, and never after an outage.
func (c *Client) refresh(ctx context.Context, a *account, g grant) (*grant, error) {
	renewed, err := c.redeem(ctx, g, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}})
	no, refused := errors.AsType[*refusal](err)
	// A bare 403 or 404 comes from a proxy or a firewall, which says nothing of the login.
	if !refused || (no.code == "" && no.status != http.StatusBadRequest && no.status != http.StatusUnauthorized) {
		return renewed, err
	}
	err = fmt.Errorf("%w that still works: %w", errNoLogin, err)
	forgotten := c.settings.ClientID == "" && refusesClient(err)
	if forgotten {
		_ = c.forgetRegistration(g) // the next login finds out again if this fails
	}
	if !forgotten && !endsLogin(no.code) {
		// The fault may be the config's, such as an expired secret. Mending that must not cost every user's login.
		a.refused.Store(true)
		return nil, err
	}
	g.Refresh = ""
	g.Ended = true
	return nil, errors.Join(err, c.save(a, &g))
}

// endsLogin reports whether an error code says that a refresh token will never work again.
func endsLogin(code string) bool {
	switch code {
	case "invalid_grant", "bad_refresh_token", "interaction_required", "login_required", "consent_required":
		return true
	}
	return false
}

// obtain gets a token by a non-interactive grant.
func (c *Client) obtain(ctx context.Context, g grant, caller *identity.Caller) (*grant, error) {
	// An API key opens the gateway, and goes nowhere else.
	if c.delegates() && (caller == nil || caller.Token == "") {
		return nil, &refusal{text: "token exchange needs a caller who signed in with an access token"}
	}
	p, err := c.discover(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	if c.delegates() && !c.isConfigured(p) && (p.Issuer != caller.Source || p.claimant() != "") {
		return nil, &refusal{text: "its authorization server is not the issuer of the caller's token; " +
			"set oauth.token_url to trust it with callers' tokens"}
	}
	g.Client, err = c.preRegistered(p)
	if err != nil {
		return nil, err
	}
	g.Issuer = p.Issuer
	g.Claimant = p.claimant()
	g.TokenURL = p.TokenURL
	g.Resource = p.resource
	g.Scopes = c.scopes(p, g)
	g.Wanted = nil
	params := c.delegationParams(caller)
	c.setScopeAndAudience(params, g.Scopes)
	return c.redeem(ctx, g, params)
}

// delegationParams presents the caller's token as the grant has it. For client_credentials there are none.
func (c *Client) delegationParams(caller *identity.Caller) url.Values {
	const accessToken = "urn:ietf:params:oauth:token-type:access_token"
	switch c.settings.Grant {
	case "token_exchange":
		return url.Values{
			"grant_type":    {"urn:ietf:params:oauth:grant-type:token-exchange"},
			"subject_token": {caller.Token}, "subject_token_type": {accessToken}, "requested_token_type": {accessToken},
		}
	case "on_behalf_of":
		return url.Values{
			"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"},
			"assertion":  {caller.Token}, "requested_token_use": {"on_behalf_of"},
		}
	}
	return url.Values{}
}
