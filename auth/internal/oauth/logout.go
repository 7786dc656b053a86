package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// revokeTimeout is how long a logout waits for the provider.
const revokeTimeout = 5 * time.Second

// Logout forgets an account's tokens. Logging out of the shared account also deletes
// the registration, and frees the configured client from its issuer.
//
// revoke, which is never nil, ends the forgotten tokens at the provider. It is apart so that
// the account is out of use everywhere before the provider is waited for.
func (c *Client) Logout(user string) (revoke func(context.Context) error, _ error) {
	var forgotten grant
	revoke = func(ctx context.Context) error { return c.revoke(ctx, forgotten) }
	a := c.account(user)
	release, err := c.lockAccount(a)
	if err != nil {
		return revoke, err
	}
	defer release()
	g, err := c.load(a)
	err = errors.Join(err, c.vault.delete(a.key), c.vault.delete(pendingKey(a)))
	if err != nil {
		return revoke, err
	}
	forgotten = *g
	a.grant.Store(new(grant))
	a.refused.Store(false)
	if user != "" {
		return revoke, nil
	}
	return revoke, errors.Join(c.Unbind(), c.vault.delete(c.registrationKey(*g)))
}

// Unbind lets the configured client be used with another issuer.
func (c *Client) Unbind() error { return c.vault.delete(c.issuerKey()) }

// revoke ends a login's tokens (RFC 7009), if the provider has an endpoint for that.
func (c *Client) revoke(ctx context.Context, g grant) error {
	if !c.Interactive() || g.Access == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
	defer cancel()
	endpoint, err := c.revocationEndpoint(ctx, g)
	if endpoint == "" {
		return err
	}
	if g.Refresh == "" {
		return c.revokeToken(ctx, g, endpoint, g.Access, "access_token")
	}
	if err := c.revokeToken(ctx, g, endpoint, g.Refresh, "refresh_token"); err != nil {
		return err
	}
	// Many providers have now ended the access token too, or cannot end one, and say either with an error.
	_ = c.revokeToken(ctx, g, endpoint, g.Access, "access_token")
	return nil
}

// revocationEndpoint returns "" if there is none. It asks the issuer that gave the tokens, and never the upstream.
func (c *Client) revocationEndpoint(ctx context.Context, g grant) (string, error) {
	if g.RevokeURL != "" || g.Issuer == "" || g.Claimant != "" {
		return g.RevokeURL, nil
	}
	p, err := c.readProvider(ctx, g.Issuer, g.Issuer)
	switch {
	case errors.Is(err, errNoDocument), errors.Is(err, errOtherIssuer):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("looking for the revocation endpoint: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return p.RevokeURL, nil
}

func (c *Client) revokeToken(ctx context.Context, g grant, endpoint, token, kind string) error {
	return c.asClient(g, endpoint, func(proof clientProof) error {
		form := proof.withAssertion(url.Values{"token": {token}, "token_type_hint": {kind}})
		if !proof.basic {
			form.Set("client_id", g.Client.ID)
		}
		if !proof.basic && proof.secret != "" {
			form.Set("client_secret", proof.secret)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
		if err != nil {
			return errors.New("the revocation endpoint is not a URL")
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if proof.basic {
			request.SetBasicAuth(url.QueryEscape(g.Client.ID), url.QueryEscape(proof.secret))
		}
		status, body, err := c.fetch(request)
		if err != nil {
			return fmt.Errorf("the revocation endpoint: %w", err)
		}
		answer := wire.Trusted(body)
		code := answer.Get("error").Text()
		// Google says invalid_token of a token that has already ended.
		if status/100 == 2 || code == "invalid_token" {
			return nil
		}
		secrets := redact.New([]string{token, proof.secret, proof.assertion})
		return failureOf("revocation", status, code, secrets.Text(answer.Get("error_description").Text()))
	})
}
