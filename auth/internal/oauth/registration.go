package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/internal/loopback"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// registration is the gateway's identity at one authorization server.
type registration struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret,omitempty"`
	Method string `json:"token_endpoint_auth_method,omitempty"`
	// SecretExpiry is in Unix seconds; 0 is never.
	SecretExpiry int64 `json:"client_secret_expires_at,omitempty"`
}

// Metadata describes the gateway as a client, in a registration or a client ID metadata document.
type Metadata struct {
	ClientID        string   `json:"client_id,omitempty"`
	Name            string   `json:"client_name"`
	RedirectURIs    []string `json:"redirect_uris"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	Method          string   `json:"token_endpoint_auth_method"`
	ApplicationType string   `json:"application_type"`
}

// Metadata returns what the gateway says of itself.
func (c *Client) Metadata(redirect string) Metadata {
	kind := "web"
	if u, err := url.Parse(redirect); err == nil && loopback.IsHost(u.Hostname()) {
		kind = "native"
	}
	return Metadata{
		Name: c.settings.ClientName, RedirectURIs: []string{redirect},
		GrantTypes:    []string{"authorization_code", "refresh_token"},
		ResponseTypes: []string{"code"}, Method: "none", ApplicationType: cmp.Or(c.settings.ApplicationType, kind),
	}
}

// method picks how to authenticate at the token endpoint: the first of the choices that the provider takes.
func (c *Client) method(p *provider, choices ...string) string {
	at := slices.IndexFunc(choices, func(choice string) bool { return slices.Contains(p.AuthMethods, choice) })
	return cmp.Or(c.settings.TokenEndpointAuthMethod, choices[max(at, 0)])
}

func (c *Client) issuerKey() string { return keyOf("issuer", c.name, c.resource, c.settings.ClientID) }

// preRegistered returns the configured client. Its secret stays in the config,
// and goes only to the issuer that it was first used with.
func (c *Client) preRegistered(p *provider) (registration, error) {
	var bound string
	err := c.vault.get(c.issuerKey(), &bound)
	if known := c.boundTo.Load(); err != nil && (known != nil || p.configured) {
		bound = *cmp.Or(known, &bound)
		err = nil // tokens are still renewed while the store is down
	}
	switch {
	case err != nil || p.configured:
	case bound == "":
		err = c.vault.put(c.issuerKey(), p.Issuer, forever)
	case bound != p.Issuer:
		err = fmt.Errorf("its authorization server changed from %s to %.200s, and oauth.client_id belongs to the first; "+
			"configure a client of the new one, or run 'gateway logout %s' to use this one there", bound, p.Issuer, c.name)
	}
	if err == nil {
		c.boundTo.Store(&p.Issuer)
	}
	r := registration{ID: c.settings.ClientID, Method: c.method(p, "none")}
	if c.settings.PrivateKey != "" {
		r.Method = c.method(p, "private_key_jwt")
	} else if c.settings.ClientSecret != "" {
		r.Method = c.method(p, "client_secret_basic", "client_secret_post")
	}
	return r, err
}

func (c *Client) registrationKey(issuer, redirect string) string {
	return keyOf("registration", c.name, c.resource, issuer, redirect)
}

// register finds a client id in the specification's order: configured, a metadata document, then dynamic registration.
func (c *Client) register(ctx context.Context, p *provider, redirect, documentURL string) (r registration, _ error) {
	if c.settings.ClientID != "" {
		return c.preRegistered(p)
	}
	documentURL = cmp.Or(c.settings.ClientMetadataURL, documentURL)
	if documentURL != "" && p.TakesClientURLs {
		return registration{ID: documentURL, Method: "none"}, nil
	}
	c.registering.Lock()
	defer c.registering.Unlock()
	key := c.registrationKey(p.Issuer, redirect)
	if err := c.vault.get(key, &r); err != nil ||
		(r.ID != "" && (r.SecretExpiry == 0 || r.SecretExpiry > time.Now().Unix())) {
		return r, err
	}
	if p.RegisterURL == "" {
		return r, fmt.Errorf("%.200s has no dynamic registration; register a client there with the redirect URI %s, "+
			"and set oauth.client_id", p.Issuer, redirect)
	}
	metadata := c.Metadata(redirect)
	metadata.Method = c.method(p, "none", "client_secret_basic", "client_secret_post")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.RegisterURL, bytes.NewReader(wire.Encode(metadata)))
	if err != nil {
		return r, errors.New("its registration endpoint is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	status, body, err := c.fetch(request)
	if err != nil {
		return r, fmt.Errorf("registering: %w", err)
	}
	r = (registration{})
	if status/100 != 2 || json.Unmarshal(body, &r) != nil || r.ID == "" {
		refusal := wire.Trusted(body)
		return r, fmt.Errorf("the registration was refused: HTTP %d %.100s %.300s",
			status, refusal.Get("error").Text(), refusal.Get("error_description").Text())
	}
	r.Method = cmp.Or(r.Method, metadata.Method)
	if r.Secret == "" {
		r.Method = "none"
	}
	return r, c.vault.put(key, r, forever)
}

// assertion proves the gateway's identity with its private key (RFC 7523).
func (c *Client) assertion(audience string) (string, error) {
	block, _ := pem.Decode([]byte(c.settings.PrivateKey))
	if block == nil {
		return "", errors.New("oauth.private_key holds no PEM key")
	}
	var key crypto.PrivateKey
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		key, err = x509.ParseECPrivateKey(block.Bytes)
		if err != nil {
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		}
	}
	if err != nil {
		return "", errors.New("oauth.private_key is not an unencrypted RSA, EC or Ed25519 key")
	}
	algorithm := jose.RS256
	switch k := key.(type) {
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[k.Params().BitSize]
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		return "", fmt.Errorf("oauth.private_key: %w", err)
	}
	id := c.settings.ClientID
	now := time.Now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: id, Subject: id, Audience: jwt.Audience{audience}, ID: rand.Text(), IssuedAt: jwt.NewNumericDate(now),
		Expiry: jwt.NewNumericDate(now.Add(time.Minute)),
	}).Serialize()
}
