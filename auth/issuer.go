package auth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

const (
	issuerTimeout = 5 * time.Second
	// fetchPause spaces requests to an issuer, however many tokens name keys that it does not have.
	fetchPause = 500 * time.Millisecond
	// keysFreshFor is how long a key that the issuer has withdrawn may still be accepted, while the issuer is up.
	keysFreshFor = 5 * time.Minute
	// clockSkew is allowed for a token's start, and not for its end.
	clockSkew     = time.Minute
	maxRemembered = 50_000
)

// Only signatures that the issuer alone can make.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

// issuer checks one OpenID provider's tokens. It first contacts the provider
// when a token needs it, so one that is down delays nothing else.
type issuer struct {
	settings config.Issuer
	// consoleClient is the client id of auth.console_login, if that is at this issuer.
	consoleClient string
	client        *http.Client

	fetching sync.Mutex
	latest   atomic.Pointer[fetch]

	mu       sync.RWMutex
	verified map[tokenKey]*identity.Caller
}

// fetch is what was known of the provider after one attempt to ask it.
type fetch struct {
	provider *oidc.Provider
	keys     jose.JSONWebKeySet
	// pairwise is set if every application gets a different sub for one user, as at Entra.
	pairwise bool
	scopes   []string
	began    time.Time
	err      error
}

type tokenKey struct {
	digest [sha256.Size]byte
	view   string
}

func newIssuer(settings config.Issuer) *issuer {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	is := &issuer{settings: settings, client: &http.Client{Timeout: issuerTimeout, Transport: transport}, verified: map[tokenKey]*identity.Caller{}}
	is.latest.Store(new(fetch))
	return is
}

// refresh asks the provider, unless an attempt has begun since the given time.
func (is *issuer) refresh(ctx context.Context, since time.Time) *fetch {
	is.fetching.Lock()
	defer is.fetching.Unlock()
	last := is.latest.Load()
	if last.began.After(since) {
		return last
	}
	ctx = oidc.ClientContext(context.WithoutCancel(ctx), is.client)
	task.Sleep(ctx, fetchPause-time.Since(last.began))
	next := *last
	next.began = time.Now()
	next.err = is.discover(ctx, &next)
	is.latest.Store(&next)
	return &next
}

// discover updates what is known of the provider, as far as it answers.
func (is *issuer) discover(ctx context.Context, known *fetch) error {
	provider, err := oidc.NewProvider(ctx, is.settings.Issuer)
	if err != nil {
		return err
	}
	var metadata struct {
		KeysURL      string   `json:"jwks_uri"`
		SubjectTypes []string `json:"subject_types_supported"`
		Scopes       []string `json:"scopes_supported"`
	}
	_ = provider.Claims(&metadata) // a member of another type stays empty
	known.provider = provider
	known.pairwise = slices.Equal(metadata.SubjectTypes, []string{"pairwise"})
	known.scopes = metadata.Scopes
	return is.readKeys(ctx, metadata.KeysURL, &known.keys)
}

func (is *issuer) readKeys(ctx context.Context, address string, into *jose.JSONWebKeySet) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := is.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&set); err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s with no key set", address, response.Status)
	}
	into.Keys = nil
	for _, raw := range set.Keys {
		// A key of a kind that is not known must not cost the others.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.Use != "enc" && key.IsPublic() {
			into.Keys = append(into.Keys, *key)
		}
	}
	return nil
}

// VerifySignature implements oidc.KeySet.
func (is *issuer) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, errBadCredential
	}
	try := func(known *fetch) []byte {
		for _, key := range known.keys.Keys {
			if id := signed.Signatures[0].Header.KeyID; id == "" || id == key.KeyID {
				if payload, err := signed.Verify(key); err == nil {
					return payload
				}
			}
		}
		return nil
	}
	now := time.Now()
	known := is.latest.Load()
	if now.Sub(known.began) > keysFreshFor {
		known = is.refresh(ctx, now.Add(-keysFreshFor))
	}
	if payload := try(known); payload != nil {
		return payload, nil
	}
	// The issuer may have a new key.
	known = is.refresh(ctx, now)
	if payload := try(known); payload != nil {
		return payload, nil
	}
	if known.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrIssuerDown, known.err)
	}
	return nil, errBadCredential
}

// unverifiedClaims are empty for anything but a JWT that is signed in an accepted way.
func unverifiedClaims(token string) (claims jwt.Claims) {
	if parsed, err := jwt.ParseSigned(token, algorithms); err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return jwt.Claims{}
	}
	return claims
}

func (is *issuer) meantFor(audience jwt.Audience, view string) bool {
	return slices.ContainsFunc(is.settings.Audience, func(ours string) bool {
		return audience.Contains(ours) || (view != "" && audience.Contains(ours+"/"+view))
	})
}

// accept verifies an access token. What needs no key is checked first, so that it is refused even while the issuer is down.
func (is *issuer) accept(ctx context.Context, token string, claims jwt.Claims, key tokenKey) (*identity.Caller, error) {
	switch now := time.Now(); {
	case claims.Expiry == nil || !now.Before(claims.Expiry.Time()):
		return nil, errors.New("the token has expired")
	case claims.NotBefore != nil && claims.NotBefore.Time().After(now.Add(clockSkew)):
		return nil, errors.New("the token is not valid yet")
	case !is.meantFor(claims.Audience, key.view):
		return nil, errors.New("the token is meant for another audience")
	}
	payload, err := is.VerifySignature(ctx, token)
	if err != nil {
		return nil, err
	}
	if is.isConsoleIDToken(payload, claims.Audience) {
		return nil, errors.New("this is an ID token of auth.console_login; send an access token")
	}
	caller, err := is.callerOf(payload, token, claims.Expiry.Time())
	if err != nil {
		return nil, err
	}
	is.mu.Lock()
	defer is.mu.Unlock()
	if len(is.verified)%1024 == 1023 {
		maps.DeleteFunc(is.verified, func(_ tokenKey, c *identity.Caller) bool {
			return len(is.verified) > maxRemembered || time.Now().After(c.Expiry)
		})
	}
	is.verified[key] = caller
	return caller, nil
}

func (is *issuer) remembered(key tokenKey) *identity.Caller {
	is.mu.RLock()
	defer is.mu.RUnlock()
	if caller := is.verified[key]; caller != nil && time.Now().Before(caller.Expiry) {
		return caller
	}
	return nil
}
