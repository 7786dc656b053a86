package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// This file signs a person in to the gateway's own pages, through auth.console_login.

func (a *Authenticator) signInClient(ctx context.Context, redirect string) (*issuer, *oauth2.Config, error) {
	login := a.settings.ConsoleLogin
	is := a.issuers[login.Issuer]
	if is == nil {
		return nil, nil, errors.New("auth.console_login is not configured")
	}
	known := is.latest.Load()
	if known.provider == nil {
		known = is.refresh(ctx, time.Now())
		if known.provider == nil {
			return nil, nil, ErrIssuerDown
		}
	}
	scopes := slices.Clone(login.Scopes)
	// Entra's sub differs between applications, and it gives the oid that does not only with this scope.
	if known.pairwise && slices.Contains(known.scopes, "profile") && !slices.Contains(scopes, "profile") {
		scopes = append(scopes, "profile")
	}
	scopes = slices.DeleteFunc(scopes, func(scope string) bool { return scope == oidc.ScopeOpenID })
	return is, &oauth2.Config{
		ClientID: login.ClientID, ClientSecret: login.ClientSecret, Endpoint: known.provider.Endpoint(),
		RedirectURL: redirect, Scopes: append([]string{oidc.ScopeOpenID}, scopes...),
	}, nil
}

// SignInURL is where a browser starts. verifier is a secret of this sign-in, which FinishSignIn needs too.
func (a *Authenticator) SignInURL(ctx context.Context, redirect, state, verifier string) (string, error) {
	_, client, err := a.signInClient(ctx, redirect)
	if err != nil {
		return "", err
	}
	return client.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(nonceOf(verifier))), nil
}

// namesItself reports whether the provider has promised an iss in its answers (RFC 9207).
func (is *issuer) namesItself() bool {
	var metadata struct {
		Promised bool `json:"authorization_response_iss_parameter_supported"`
	}
	return is.latest.Load().provider.Claims(&metadata) == nil && metadata.Promised
}

func nonceOf(verifier string) string { return oauth2.S256ChallengeFromVerifier("nonce " + verifier) }

// FinishSignIn returns who signed in, from the query that the browser came back with.
func (a *Authenticator) FinishSignIn(
	ctx context.Context, redirect, verifier string, query url.Values,
) (*identity.Caller, error) {
	is, client, err := a.signInClient(ctx, redirect)
	switch {
	case err != nil:
		return nil, err
	case (query.Has("iss") || is.namesItself()) && query.Get("iss") != is.settings.Issuer:
		return nil, errors.New("the answer came from another issuer")
	case query.Has("error"):
		return nil, fmt.Errorf("the provider answered %.100q", query.Get("error"))
	}
	token, err := client.Exchange(oidc.ClientContext(ctx, is.client), query.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return nil, errors.New("the provider did not accept the sign-in's code; check auth.console_login")
	}
	settings := &oidc.Config{ClientID: client.ClientID}
	for _, algorithm := range algorithms {
		settings.SupportedSigningAlgs = append(settings.SupportedSigningAlgs, string(algorithm))
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := oidc.NewVerifier(is.settings.Issuer, is, settings).Verify(ctx, raw)
	var claims json.RawMessage
	if err != nil || id.Nonce != nonceOf(verifier) || id.Claims(&claims) != nil {
		return nil, errors.New("the provider's ID token is not valid for this sign-in")
	}
	return is.callerOf(claims, "", id.Expiry)
}
