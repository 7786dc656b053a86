package auth

import (
	"crypto/ed25519"
	"net/http"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/config"
)

func TestATokenNeedsAnExpiryAndIsRememberedOnlyForItsView(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	a := New(config.Auth{OIDC: []config.Issuer{{Issuer: "corp", Audience: []string{"mcp"}, SubjectClaim: "sub"}}}, "admin", nil)
	a.issuers["corp"].latest.Store(&fetch{keys: jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}}, began: time.Now()})
	later := jwt.NewNumericDate(time.Now().Add(time.Hour))
	for _, c := range []struct {
		expiry   *jwt.NumericDate
		view     string
		admitted bool
	}{{later, "work", true}, {later, "home", false}, {later, "", false}, {nil, "work", false}} {
		// Ed25519 signs the same claims to the same token.
		token, _ := jwt.Signed(signer).Claims(jwt.Claims{Issuer: "corp", Subject: "alice", Audience: jwt.Audience{"mcp/work"}, Expiry: c.expiry}).Serialize()
		if _, err := a.Identify(t.Context(), http.Header{"Authorization": {"Bearer " + token}}, c.view); (err == nil) != c.admitted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
