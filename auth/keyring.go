package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/auth/internal/oauth"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	assertionLifetime = 5 * time.Minute
	// assertionReuse is how long an assertion is reused, so that it is sent with most of its lifetime left.
	assertionReuse = time.Minute
)

// Keyring is what upstream credentials are made with, and what outlives a
// reload: the signing keys, and the stored OAuth tokens.
type Keyring struct {
	vault *oauth.Vault

	mu         sync.Mutex
	issuer     string
	signer     jose.Signer
	public     []byte
	assertions map[assertionKey]assertion
}

type assertionKey struct {
	caller   *identity.Caller
	audience string
}

type assertion struct {
	token  string
	issued time.Time
}

// NewKeyring returns a Keyring that has no keys until Rekey.
// shared says that other replicas use the store too.
func NewKeyring(db store.Store, shared bool) *Keyring {
	return &Keyring{vault: oauth.NewVault(db, shared)}
}

// Flush stores the tokens that could not be stored when they were issued.
func (k *Keyring) Flush() { k.vault.Flush() }

// Reseal seals the stored tokens with the first secret key, so that the others can be dropped later.
func (k *Keyring) Reseal() error { return k.vault.Reseal() }

// Rekey installs the secret keys.
// Signing keys are derived from the secrets, so they rotate with them
// and need no storing. issuer is the gateway's own URL.
func (k *Keyring) Rekey(secrets []string, sealer *seal.Sealer, issuer string) error {
	var private, public []jose.JSONWebKey
	for _, secret := range secrets {
		seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "mcp-gateway signing 1", 32)
		if err != nil {
			return fmt.Errorf("deriving a signing key: %w", err)
		}
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
		if err != nil {
			return fmt.Errorf("a secret key makes no signing key; choose another: %w", err)
		}
		jwk := jose.JSONWebKey{Key: key, Algorithm: string(jose.ES256), Use: "sig"}
		thumbprint, _ := jwk.Thumbprint(crypto.SHA256) // fails only for other kinds of key
		jwk.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
		private = append(private, jwk)
		public = append(public, jwk.Public())
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private[0]},
		new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return fmt.Errorf("taking up the secret keys: %w", err)
	}
	k.vault.Use(sealer)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.issuer = issuer
	k.signer = signer
	k.public = wire.Encode(jose.JSONWebKeySet{Keys: public})
	k.assertions = map[assertionKey]assertion{}
	return nil
}

// PublicKeys returns the JWKS by which upstreams check the gateway's tokens.
func (k *Keyring) PublicKeys() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.public
}

type assertionClaims struct {
	jwt.Claims
	Email  string   `json:"email,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// assert returns a short-lived token that names the caller to one upstream.
func (k *Keyring) assert(caller *identity.Caller, audience string) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := assertionKey{caller, audience}
	now := time.Now()
	if kept := k.assertions[key]; now.Sub(kept.issued) < assertionReuse {
		return kept.token, nil
	}
	token, err := jwt.Signed(k.signer).Claims(assertionClaims{jwt.Claims{
		Issuer: k.issuer, Subject: caller.Name, Audience: jwt.Audience{audience}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(assertionLifetime)),
	}, caller.Email, caller.Groups}).Serialize()
	if err == nil {
		k.assertions[key] = assertion{token, now}
	}
	return token, err
}

// asserted returns the token that assert last gave, if any.
func (k *Keyring) asserted(caller *identity.Caller, audience string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.assertions[assertionKey{caller, audience}].token
}

// Sweep forgets the tokens that have expired.
func (k *Keyring) Sweep() {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.assertions, func(_ assertionKey, a assertion) bool { return time.Since(a.issued) > assertionLifetime })
}
