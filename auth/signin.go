package auth

import (
	"context"
	"errors"
	"net/url"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// This file signs a person in to the gateway's own pages, through auth.console_login.

var errNoConsoleLogin = errors.New("auth.console_login is not configured")

// SignInURL is where a browser starts. verifier is a secret of this sign-in, which FinishSignIn needs too.
func (a *Authenticator) SignInURL(ctx context.Context, redirect, state, verifier string) (string, error) {
	is := a.issuers[a.settings.ConsoleLogin.Issuer]
	if is == nil {
		return "", errNoConsoleLogin
	}
	return is.SignInURL(ctx, redirect, state, verifier)
}

// FinishSignIn returns who signed in, from the query that the browser came back with.
func (a *Authenticator) FinishSignIn(
	ctx context.Context, redirect, verifier string, query url.Values,
) (*identity.Caller, error) {
	is := a.issuers[a.settings.ConsoleLogin.Issuer]
	if is == nil {
		return nil, errNoConsoleLogin
	}
	return is.FinishSignIn(ctx, redirect, verifier, query)
}
