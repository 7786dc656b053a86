package oauth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// clientProof is how one request shows that it comes from the client. It is empty for a public client.
type clientProof struct {
	secret string
	// basic puts the secret in the Authorization header.
	basic     bool
	assertion string
}

// withAssertion returns a copy of the form, with the assertion if there is one.
func (p clientProof) withAssertion(form url.Values) url.Values {
	form = maps.Clone(form)
	if p.assertion != "" {
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", p.assertion)
	}
	return form
}

// asClient has send make a request to one of the provider's endpoints, as a grant's client.
func (c *Client) asClient(g grant, endpoint string, send func(clientProof) error) error {
	secret := g.Client.Secret
	if g.Client.ID == c.settings.ClientID {
		secret = c.settings.ClientSecret
	}
	switch g.Client.Method {
	case "client_secret_basic":
		return send(clientProof{secret: secret, basic: true})
	case "client_secret_post":
		return send(clientProof{secret: secret})
	case "private_key_jwt":
		return c.sendAsserted(g, endpoint, send)
	}
	return send(clientProof{})
}

// sendAsserted tries each audience that providers want: most take their issuer, and Okta only the endpoint.
// A request whose client was refused has spent no code or token. An assertion never names an endpoint
// other than the one that it goes to, so that a provider cannot collect one that is good elsewhere.
func (c *Client) sendAsserted(g grant, endpoint string, send func(clientProof) error) error {
	key, err := parseSigningKey(c.settings.PrivateKey)
	if err != nil {
		return err
	}
	audiences := []string{g.Issuer, endpoint}
	switch {
	case g.Issuer == "" || g.Claimant != "" || strings.Contains(g.Issuer, anyTenant):
		audiences = []string{endpoint}
	case c.wantsEndpointAudience.Load():
		slices.Reverse(audiences)
	}
	var first error
	for _, audience := range audiences {
		assertion, err := key.assert(c.settings.ClientID, c.settings.KeyID, audience)
		if err != nil {
			return fmt.Errorf("oauth.private_key: %w", err)
		}
		err = send(clientProof{assertion: assertion})
		if err == nil {
			c.wantsEndpointAudience.Store(audience == endpoint)
		}
		if !refusesClient(err) {
			return err
		}
		if first == nil {
			first = err
		} else if err.Error() != first.Error() {
			first = fmt.Errorf("%w; with %.200s as the assertion's audience, %w", first, audience, err)
		}
	}
	if key.certificate == nil && key.hasCertificates {
		return fmt.Errorf("%w; no certificate in oauth.private_key is that of its key, so no thumbprint was sent", first)
	}
	return first
}

// signingKey is what oauth.private_key holds.
type signingKey struct {
	private crypto.Signer
	// certificate is the key's own, in DER, or nil.
	certificate     []byte
	hasCertificates bool
}

// parseSigningKey reads a key and any certificates, in any order.
func parseSigningKey(text string) (key signingKey, _ error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		} else if key.private == nil {
			key.private = parsePrivateKey(block.Bytes)
		}
	}
	if key.private == nil {
		return key, errors.New("oauth.private_key holds no unencrypted RSA, EC or Ed25519 key in PEM")
	}
	key.hasCertificates = len(certificates) > 0
	for _, certificate := range certificates {
		public, ok := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		if ok && public.Equal(key.private.Public()) {
			key.certificate = certificate.Raw
			break
		}
	}
	return key, nil
}

// parsePrivateKey returns nil for anything but a key that can sign.
func parsePrivateKey(der []byte) crypto.Signer {
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	key, _ := x509.ParsePKCS8PrivateKey(der)
	signer, _ := key.(crypto.Signer)
	return signer
}

// assert returns a client assertion (RFC 7523).
func (k signingKey) assert(clientID, keyID, audience string) (string, error) {
	algorithm := jose.RS256
	switch private := k.private.(type) {
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[private.Params().BitSize]
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	}
	now := time.Now()
	claims := jwt.Claims{
		Issuer: clientID, Subject: clientID, Audience: jwt.Audience{audience}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(time.Minute)),
	}
	header := new(jose.SignerOptions)
	if keyID != "" {
		header.WithHeader("kid", keyID)
	}
	if k.certificate != nil {
		// Entra finds the key by either thumbprint, and documents typ and nbf. SHA-1 only names the certificate.
		short, long := sha1.Sum(k.certificate), sha256.Sum256(k.certificate)
		header.WithHeader("x5t", base64.RawURLEncoding.EncodeToString(short[:]))
		header.WithHeader("x5t#S256", base64.RawURLEncoding.EncodeToString(long[:]))
		header.WithType("JWT")
		claims.NotBefore = jwt.NewNumericDate(now.Add(-time.Minute))
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: k.private}, header)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}
