// Package issuer checks one identity provider's tokens, and signs people in at it. It
// knows nothing of API keys, rules or HTTP requests to the gateway.
package issuer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/condition"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

const (
	// clockSkew is allowed for a token's start, and not for its end.
	clockSkew     = time.Minute
	maxRemembered = 50_000
)

// Issuer is one entry of auth.oidc. It first contacts the provider when a token needs it, so one that is down delays nothing else.
type Issuer struct {
	settings config.Issuer
	// login is auth.console_login if that is at this issuer, and otherwise empty.
	login config.ConsoleLogin
	// require is nil if the entry has none. requireErr is set if it does not compile, which Load prevents.
	require    *condition.Condition
	requireErr error

	fetching sync.Mutex
	latest   atomic.Pointer[fetch]

	mu       sync.RWMutex
	verified map[TokenKey]*identity.Caller
}

// TokenKey is what a verified token is remembered by.
type TokenKey struct {
	Digest [sha256.Size]byte
	View   string
}

// New returns the Issuer for an entry. If previous, which may be nil, has
// the same settings, New returns it, with its keys and verified tokens.
func New(settings config.Issuer, login config.ConsoleLogin, previous *Issuer) *Issuer {
	if login.Issuer != settings.Issuer {
		login = config.ConsoleLogin{}
	}
	if previous != nil && reflect.DeepEqual(previous.settings, settings) && reflect.DeepEqual(previous.login, login) {
		return previous
	}
	is := &Issuer{settings: settings, login: login, verified: map[TokenKey]*identity.Caller{}}
	if settings.Require != "" {
		is.require, is.requireErr = condition.Compile(settings.Require)
	}
	is.latest.Store(new(fetch))
	return is
}

// Unverified is what a token says of itself. It is empty for anything but a JWT that is signed in an accepted way.
type Unverified struct {
	jwt.Claims
	ClientID any `json:"client_id"`
}

// Peek reads a token without checking it.
func Peek(token string) Unverified {
	var claims Unverified
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return Unverified{}
	}
	return claims
}

// audience is the aud claim. Cognito's access tokens have none, and name the client in its place.
func (u Unverified) audience() jwt.Audience {
	if client, ok := u.ClientID.(string); ok && len(u.Audience) == 0 {
		return jwt.Audience{client}
	}
	return u.Audience
}

func (is *Issuer) meantFor(claims Unverified, view string) bool {
	audience := claims.audience()
	return slices.ContainsFunc(is.settings.Audience, func(ours string) bool {
		return audience.Contains(ours) || (view != "" && audience.Contains(ours+"/"+view))
	})
}

// Accept verifies an access token. What needs no key is checked first, so that it is refused even while the issuer is down.
func (is *Issuer) Accept(ctx context.Context, token string, claims Unverified, key TokenKey) (*identity.Caller, error) {
	caller, err := is.verify(ctx, token, claims, key.View)
	if errors.Is(err, ErrDown) {
		return nil, err
	}
	if err != nil {
		return nil, Explain(err, claims, is.settings)
	}
	is.mu.Lock()
	defer is.mu.Unlock()
	if len(is.verified)%1024 == 1023 {
		maps.DeleteFunc(is.verified, func(_ TokenKey, c *identity.Caller) bool {
			return len(is.verified) > maxRemembered || time.Now().After(c.Expiry)
		})
	}
	is.verified[key] = caller
	return caller, nil
}

func (is *Issuer) verify(ctx context.Context, token string, claims Unverified, view string) (*identity.Caller, error) {
	switch now := time.Now(); {
	case claims.Expiry == nil || !now.Before(claims.Expiry.Time()):
		return nil, errors.New("the token has expired")
	case claims.NotBefore != nil && claims.NotBefore.Time().After(now.Add(clockSkew)):
		return nil, errors.New("the token is not valid yet")
	case !is.meantFor(claims, view):
		return nil, errors.New("the token is meant for another audience")
	}
	payload, err := is.VerifySignature(ctx, token)
	if err != nil {
		return nil, err
	}
	if is.isConsoleIDToken(payload, claims.Audience) {
		return nil, errors.New("this is an ID token of auth.console_login; send an access token")
	}
	return is.callerOfAccessToken(payload, token, claims.Expiry.Time())
}

func (is *Issuer) callerOfAccessToken(payload []byte, token string, expiry time.Time) (*identity.Caller, error) {
	caller, err := is.CallerOf(payload, expiry)
	if err != nil {
		return nil, err
	}
	if err := is.CheckScopes(caller); err != nil {
		return nil, err
	}
	caller.Token = token
	return caller, nil
}

// CheckScopes returns an error if the caller's claims lack one of required_scopes.
func (is *Issuer) CheckScopes(caller *identity.Caller) error {
	granted := scopesOf(caller.Claims)
	for _, scope := range is.settings.RequiredScopes {
		if !slices.Contains(granted, scope) {
			return &Forbidden{
				Caller: caller,
				Reason: fmt.Sprintf("the token has no scope or role %q", scope),
				Scopes: is.settings.RequiredScopes,
			}
		}
	}
	return nil
}

// Remembered returns the caller of a token that was accepted and has not expired, or nil.
func (is *Issuer) Remembered(key TokenKey) *identity.Caller {
	is.mu.RLock()
	defer is.mu.RUnlock()
	if caller := is.verified[key]; caller != nil && time.Now().Before(caller.Expiry) {
		return caller
	}
	return nil
}

// Again returns the caller of a token that was accepted under earlier settings, or nil if these would refuse it.
func (is *Issuer) Again(caller *identity.Caller, view string) *identity.Caller {
	if !is.meantFor(Peek(caller.Token), view) {
		return nil
	}
	again, _ := is.callerOfAccessToken(caller.Claims, caller.Token, caller.Expiry)
	return again
}
