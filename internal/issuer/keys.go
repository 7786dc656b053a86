package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpgateway/mcp-gateway/internal/task"
)

const (
	// fetchPause spaces requests to an issuer, however many tokens name keys that it does not have.
	fetchPause = 500 * time.Millisecond
	// keysFreshFor is how long a key that the issuer has withdrawn may still be accepted, while the issuer is up.
	keysFreshFor = 5 * time.Minute
)

// Only signatures that the issuer alone can make.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// fetch is what was known of the provider after one attempt to ask it.
type fetch struct {
	// metadata is empty until discovery has worked.
	metadata metadata
	keys     []jose.JSONWebKey
	began    time.Time
	// metadataErr and keysErr say what the attempt could not get.
	metadataErr, keysErr error
}

// refresh asks the provider, unless an attempt has begun since the given time.
func (is *Issuer) refresh(ctx context.Context, since time.Time) *fetch {
	is.fetching.Lock()
	defer is.fetching.Unlock()
	last := is.latest.Load()
	if last.began.After(since) {
		return last
	}
	ctx = context.WithoutCancel(ctx)
	task.Sleep(ctx, fetchPause-time.Since(last.began))
	next := &fetch{metadata: last.metadata, keys: last.keys, began: time.Now()}
	defer is.latest.Store(next)

	keysAreGiven := is.settings.JWKSURL != "" || is.settings.JWKSFile != ""
	if !keysAreGiven || is.login.ClientID != "" {
		found, err := is.discover(ctx)
		next.metadataErr = err
		if err == nil {
			next.metadata = found
		}
	}
	if !keysAreGiven && next.metadataErr != nil {
		next.keysErr = next.metadataErr
		return next
	}
	keys, err := is.readKeys(ctx, next.metadata)
	next.keysErr = err
	if err == nil {
		next.keys = keys
	}
	return next
}

func (is *Issuer) readKeys(ctx context.Context, found metadata) ([]jose.JSONWebKey, error) {
	var text []byte
	var err error
	source := is.settings.JWKSFile
	switch {
	case source != "":
		text, err = os.ReadFile(source)
	case is.settings.JWKSURL != "":
		source = is.settings.JWKSURL
		text, err = is.get(ctx, source)
	case found.KeysURL != "":
		source = found.KeysURL
		text, err = is.get(ctx, source)
	default:
		err = errors.New("its metadata has no jwks_uri; set auth.oidc[].jwks_url")
	}
	if err != nil {
		return nil, err
	}
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(text, &set) != nil || set.Keys == nil {
		return nil, fmt.Errorf(`%s is not a key set, which is JSON of the form {"keys": […]}`, source)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		// A key of a kind that is not known must not cost the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.Use != "enc" && key.IsPublic() {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// VerifySignature implements oidc.KeySet.
func (is *Issuer) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, ErrInvalid
	}
	now := time.Now()
	known := is.latest.Load()
	if now.Sub(known.began) > keysFreshFor {
		known = is.refresh(ctx, now.Add(-keysFreshFor))
	}
	if payload := known.verify(signed); payload != nil {
		return payload, nil
	}
	// The issuer may have a new key.
	known = is.refresh(ctx, now)
	if payload := known.verify(signed); payload != nil {
		return payload, nil
	}
	if known.keysErr != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, known.keysErr)
	}
	return nil, ErrInvalid
}

// verify returns nil if no key has signed the token.
func (f *fetch) verify(signed *jose.JSONWebSignature) (payload []byte) {
	id := signed.Signatures[0].Header.KeyID
	for _, key := range f.keys {
		if id != "" && id != key.KeyID {
			continue
		}
		if payload, err := signed.Verify(key); err == nil {
			return payload
		}
	}
	return nil
}

// Check contacts the provider, and returns how many signing keys it has, or what would keep people out.
func (is *Issuer) Check(ctx context.Context) (keys int, _ error) {
	known := is.refresh(ctx, time.Now())
	switch {
	case known.keysErr != nil:
		return 0, known.keysErr
	case len(known.keys) == 0:
		return 0, errors.New("its key set has no public signing key; tokens must be signed with RSA, ECDSA or Ed25519")
	case is.login.ClientID != "":
		return len(known.keys), known.checkSignIn()
	}
	return len(known.keys), nil
}

// RegistersClients reports whether the provider's metadata, as last read, lets clients that it does not know sign in.
func (is *Issuer) RegistersClients() bool {
	found := is.latest.Load().metadata
	return found.RegistrationURL != "" || found.TakesClientDocuments
}
