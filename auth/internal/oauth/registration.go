package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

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
	Scope           string   `json:"scope,omitempty"`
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
	owner := cmp.Or(p.claimant(), p.Issuer)
	var bound string
	err := c.vault.get(c.issuerKey(), &bound)
	if known := c.boundTo.Load(); err != nil && (known != nil || p.configured) {
		bound = *cmp.Or(known, &bound)
		err = nil // tokens are still renewed while the store is down
	}
	switch {
	case err != nil || p.configured:
	case bound == "":
		err = c.vault.put(c.issuerKey(), owner, forever)
	case bound != owner && !c.isConfigured(p):
		err = fmt.Errorf("its authorization server changed from %s to %.200s, and oauth.client_id belongs to the first; "+
			"configure a client of the new one, or run 'gateway logout %s' to use this one there", bound, owner, c.name)
	}
	if err == nil {
		c.boundTo.Store(&owner)
	}
	r := registration{ID: c.settings.ClientID, Method: c.method(p, "none")}
	if c.settings.PrivateKey != "" {
		r.Method = c.method(p, "private_key_jwt")
	} else if c.settings.ClientSecret != "" {
		r.Method = c.method(p, "client_secret_basic", "client_secret_post")
	}
	return r, err
}

func (c *Client) registrationKey(g grant) string {
	return keyOf("registration", c.name, c.resource, cmp.Or(g.Claimant, g.Issuer), g.Redirect)
}

// storedRegistration is a dynamic registration, with the scopes that it was made for.
type storedRegistration struct {
	registration
	// Scopes is empty if the registration named none, and so is not known to be limited.
	Scopes []string `json:"registered_scopes,omitempty"`
}

// serves reports whether the registration can be used for a login with these scopes.
func (r storedRegistration) serves(scopes []string) bool {
	return r.ID != "" && (r.SecretExpiry == 0 || r.SecretExpiry > time.Now().Unix()) &&
		(len(r.Scopes) == 0 || len(union(r.Scopes, scopes)) == len(r.Scopes))
}

// register finds the client for a login, in the specification's order: configured, a metadata document,
// then dynamic registration.
func (c *Client) register(ctx context.Context, p *provider, g grant, documentURL string) (registration, error) {
	if c.settings.ClientID != "" {
		return c.preRegistered(p)
	}
	documentURL = cmp.Or(c.settings.ClientMetadataURL, documentURL)
	if documentURL != "" && p.TakesClientURLs {
		return registration{ID: documentURL, Method: "none"}, nil
	}
	c.registering.Lock()
	defer c.registering.Unlock()
	key := c.registrationKey(g)
	var stored storedRegistration
	if err := c.vault.get(key, &stored); err != nil {
		return registration{}, err
	}
	g.Client = stored.registration
	if stored.serves(g.Scopes) && !c.isForgotten(ctx, g) {
		return stored.registration, nil
	}
	if p.RegisterURL == "" {
		return registration{}, fmt.Errorf("%.200s has no dynamic registration; "+
			"register a client there with the redirect URI %s, and set oauth.client_id", p.Issuer, g.Redirect)
	}
	scopes := g.Scopes
	switch {
	case strings.HasSuffix(p.RegisterURL, keycloakRegistration):
		scopes = nil
	case stored.ID != "" && !stored.serves(scopes) && len(stored.Scopes)+len(scopes) <= maxScopes:
		scopes = union(stored.Scopes, scopes) // other users still need the earlier ones
	}
	r, err := c.registerAt(ctx, p, g.Redirect, scopes)
	if _, refused := errors.AsType[*refusal](err); refused && len(scopes) > 0 {
		// Some providers register only the scopes that they list, and grant an upstream's all the same.
		scopes = nil
		r, err = c.registerAt(ctx, p, g.Redirect, nil)
	}
	if err != nil {
		return r, fmt.Errorf("registering: %w", err)
	}
	return r, c.vault.put(key, storedRegistration{r, scopes}, forever)
}

// keycloakRegistration ends Keycloak's endpoint. A client that registers a scope there may lose the realm's default
// scopes, which put the subject and the audience in its tokens.
const keycloakRegistration = "/clients-registrations/openid-connect"

// registerAt makes a dynamic registration (RFC 7591).
func (c *Client) registerAt(ctx context.Context, p *provider, redirect string, scopes []string) (r registration, _ error) {
	metadata := c.Metadata(redirect)
	metadata.Method = c.method(p, "none", "client_secret_basic", "client_secret_post")
	metadata.Scope = strings.Join(scopes, " ")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.RegisterURL, bytes.NewReader(wire.Encode(metadata)))
	if err != nil {
		return r, errors.New("its registration endpoint is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	status, body, err := c.fetch(request)
	if err != nil {
		return r, err
	}
	if status/100 != 2 || json.Unmarshal(body, &r) != nil || r.ID == "" {
		answer := wire.Trusted(body)
		return r, failureOf("registration", status, answer.Get("error").Text(), answer.Get("error_description").Text())
	}
	r.Method = cmp.Or(r.Method, metadata.Method)
	if r.Secret == "" {
		r.Method = "none"
	}
	return r, nil
}

// isForgotten asks whether the provider still knows a client, by redeeming a code that does not exist. A provider
// shows an unknown client's error to the person and never redirects, so a login would not find out.
func (c *Client) isForgotten(ctx context.Context, g grant) bool {
	_, err := c.redeemCode(ctx, g, rand.Text(), newVerifier())
	return refusesClient(err)
}

// forgetRegistration deletes the registration of a grant's client, unless another has replaced it.
func (c *Client) forgetRegistration(g grant) error {
	var stored storedRegistration
	if err := c.vault.get(c.registrationKey(g), &stored); err != nil || stored.ID != g.Client.ID {
		return err
	}
	return c.vault.delete(c.registrationKey(g))
}
