package issuer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file keeps a sign-in going: it asks for a refresh token, and with that asks about the user again.

// Session is what the provider gave for one sign-in. It holds secrets, and is stored as sealed JSON.
type Session struct {
	// Claims are the user's, as the provider gave them at ClaimsAt.
	Claims   []byte    `json:"claims"`
	ClaimsAt time.Time `json:"claims_at"`
	// Scopes are those that the provider granted.
	Scopes      []string `json:"scopes,omitempty"`
	AccessToken string   `json:"access_token"`
	// AccessExpiry is zero if the provider did not say.
	AccessExpiry time.Time `json:"access_expiry,omitzero"`
	RefreshToken string    `json:"refresh_token,omitempty"`
}

// SessionURL is SignInURL for a sign-in that is to be renewed. With offline, it asks for a refresh token.
func (is *Issuer) SessionURL(ctx context.Context, redirect, state, verifier string, offline bool) (string, error) {
	client, err := is.signInClient(ctx, redirect)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oidc.Nonce(nonceOf(verifier))}
	switch {
	case !offline || slices.Contains(client.Scopes, oidc.ScopeOfflineAccess):
	case is.settings.Issuer == "https://accounts.google.com":
		// Google gives a refresh token only with its consent page. At Entra, that prompt can need an admin.
		options = append(options, oauth2.AccessTypeOffline, oauth2.ApprovalForce)
	case slices.Contains(is.latest.Load().metadata.Scopes, oidc.ScopeOfflineAccess):
		client.Scopes = append(client.Scopes, oidc.ScopeOfflineAccess)
	}
	return client.AuthCodeURL(state, options...), nil
}

// StartSession is FinishSignIn for a sign-in that began at SessionURL.
func (is *Issuer) StartSession(
	ctx context.Context, redirect, verifier string, query url.Values,
) (*Session, *identity.Caller, error) {
	token, id, err := is.redeemCode(ctx, redirect, verifier, query)
	if err != nil {
		return nil, nil, err
	}
	claims, err := is.withUserInfo(ctx, id, token.AccessToken)
	if err != nil {
		return nil, nil, err
	}
	session := &Session{Claims: claims, ClaimsAt: time.Now(), Scopes: is.login.Scopes}
	session.take(token)
	caller, err := is.CallerOfSession(session)
	return session, caller, err
}

func (s *Session) take(token *oauth2.Token) {
	s.AccessToken = token.AccessToken
	s.AccessExpiry = token.Expiry
	s.RefreshToken = cmp.Or(token.RefreshToken, s.RefreshToken)
	// A provider names the scopes only if they differ from those asked for.
	if scope, _ := token.Extra("scope").(string); scope != "" {
		s.Scopes = strings.Fields(scope)
	}
}

// CallerOfSession returns a session's user, if they meet both require and required_scopes.
func (is *Issuer) CallerOfSession(s *Session) (*identity.Caller, error) {
	caller, err := is.CallerOf(s.Claims, time.Time{})
	if err != nil {
		return nil, err
	}
	granted := slices.Concat(s.Scopes, scopesOf(s.Claims))
	// The access token came straight from the provider, so its signature would add nothing.
	if signed, err := jose.ParseSignedCompact(s.AccessToken, algorithms); err == nil {
		if payload := signed.UnsafePayloadWithoutVerification(); json.Valid(payload) {
			granted = append(granted, scopesOf(payload)...)
		}
	}
	for _, scope := range is.settings.RequiredScopes {
		if !slices.Contains(granted, scope) {
			return nil, &Forbidden{Caller: caller, Reason: fmt.Sprintf("the provider granted no scope or role %q, which "+
				"auth.oidc[].required_scopes names; a scope must also be in auth.console_login.scopes", scope)}
		}
	}
	return caller, nil
}

// Renew refreshes a session that has a refresh token, and takes the user's present claims if the provider gives them.
// An error is ErrDown unless the sign-in is over. Even with ErrDown, the session may have new tokens, which must be kept.
func (is *Issuer) Renew(ctx context.Context, s *Session) error {
	token, err := is.redeemRefreshToken(ctx, s.RefreshToken)
	if err != nil {
		return err
	}
	s.take(token)
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return is.renewFromUserInfo(ctx, s)
	}
	id, err := is.verifyIDToken(ctx, raw)
	if err != nil {
		// The provider has just accepted the refresh. It may have signed with a key that it does not publish yet.
		return fmt.Errorf("%w: %w", ErrDown, err)
	}
	if !wire.Trusted(s.Claims).Get("sub").Is(id.Subject) {
		return errors.New("the provider's new ID token is another user's")
	}
	claims, err := is.withUserInfo(ctx, id, s.AccessToken)
	if err != nil {
		return err
	}
	s.Claims = claims
	s.ClaimsAt = time.Now()
	return nil
}

func (is *Issuer) redeemRefreshToken(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	client, err := is.signInClient(ctx, "")
	if err != nil {
		return nil, err
	}
	httpClient, err := is.httpClient()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, err)
	}
	// ctx bounds the wait. A refresh that is given up early can lose the provider's next refresh token.
	httpClient.Timeout = 0
	// The library would try its second style after any failure, and report only that attempt.
	styles := []oauth2.AuthStyle{oauth2.AuthStyleInHeader, oauth2.AuthStyleInParams}
	if client.ClientSecret == "" {
		styles = styles[1:]
	}
	var failure error
	for _, style := range styles {
		client.Endpoint.AuthStyle = style
		source := client.TokenSource(oidc.ClientContext(ctx, httpClient), &oauth2.Token{RefreshToken: refreshToken})
		token, err := source.Token()
		if err == nil {
			return token, nil
		}
		refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
		switch {
		case !answered:
			return nil, fmt.Errorf("%w: %w", ErrDown, err)
		case isTokenOutage(refusal):
			return nil, fmt.Errorf("%w: its token endpoint answered %s", ErrDown, refusal.Response.Status)
		case refusesClient(refusal):
			// An expired secret is the operator's to mend, and must not sign everyone out.
			// The other style's refusal of the sign-in itself, if there was one, stands.
			failure = cmp.Or(failure, fmt.Errorf("%w: it does not accept the client in auth.console_login, with %s %.100q",
				ErrDown, refusal.Response.Status, refusal.ErrorCode))
		default:
			failure = fmt.Errorf("the provider has ended the sign-in, with %.100q", refusal.ErrorCode)
			// This code can also mean that the provider wants the other style.
			if refusal.ErrorCode != "unauthorized_client" {
				return nil, failure
			}
		}
	}
	return nil, failure
}

func isTokenOutage(refusal *oauth2.RetrieveError) bool {
	return isOutage(refusal.Response.StatusCode) ||
		refusal.ErrorCode == "server_error" || refusal.ErrorCode == "temporarily_unavailable"
}

// refusesClient reports whether a refusal is of the gateway's request, and says nothing of the user's sign-in.
// Keycloak answers a wrong secret with unauthorized_client, as other providers do a dead token, but with status 401.
func refusesClient(refusal *oauth2.RetrieveError) bool {
	if refusal.ErrorCode == "invalid_grant" {
		return false
	}
	return refusal.Response.StatusCode == http.StatusUnauthorized ||
		slices.Contains([]string{"", "invalid_client", "invalid_request"}, refusal.ErrorCode)
}

func isOutage(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
