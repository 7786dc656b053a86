package issuer

import (
	"crypto/ed25519"
	"crypto/sha256"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/config"
)

func TestATokenNeedsAnExpiryAndIsRememberedOnlyForItsView(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	is := New(config.Issuer{Issuer: "corp", Audience: []string{"mcp"}, SubjectClaim: "sub"}, config.ConsoleLogin{}, nil)
	is.latest.Store(&fetch{keys: []jose.JSONWebKey{{Key: public}}, began: time.Now()})
	later := jwt.NewNumericDate(time.Now().Add(time.Hour))
	for _, c := range []struct {
		expiry   *jwt.NumericDate
		view     string
		admitted bool
	}{{later, "work", true}, {later, "home", false}, {later, "", false}, {nil, "work", false}} {
		// Ed25519 signs the same claims to the same token.
		claims := jwt.Claims{Issuer: "corp", Subject: "alice", Audience: jwt.Audience{"mcp/work"}, Expiry: c.expiry}
		token, _ := jwt.Signed(signer).Claims(claims).Serialize()
		key := TokenKey{sha256.Sum256([]byte(token)), c.view}
		_, err := is.Accept(t.Context(), token, Peek(token), key)
		if (err == nil) != c.admitted || (is.Remembered(key) != nil) != c.admitted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
