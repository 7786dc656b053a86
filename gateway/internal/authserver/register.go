package authserver

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/redirect"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file is dynamic registration (RFC 7591). The client_id is the registration itself, so nothing is stored.
// It is not sealed: anyone may register anything, so a made-up id gains nothing, and an id that depended on
// secret_keys would strand its client at a rotation. Its redirect URIs are checked again at each use.

const (
	// registrationPrefix holds the version of the id's format.
	registrationPrefix     = "mcpgw_client1_"
	maxClientID            = 2048
	registrationsPerMinute = 120
)

// registration is what a dynamic client_id holds.
type registration struct {
	Nonce        string   `json:"n"`
	Name         string   `json:"c,omitempty"`
	RedirectURIs []string `json:"r"`
	SecretDigest string   `json:"s,omitempty"`
}

// clientMetadata is what the gateway reads of a registration request, and of a metadata document.
type clientMetadata struct {
	ClientID     string   `json:"client_id"`
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
}

type registrationResponse struct {
	clientMetadata
	IssuedAt      int64    `json:"client_id_issued_at"`
	Secret        string   `json:"client_secret,omitempty"`
	SecretExpiry  *int64   `json:"client_secret_expires_at,omitempty"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
}

func (s *Server) register(q request) {
	if wait := s.rates.Take("register", q.peer(), registrationsPerMinute); wait > 0 {
		s.writeError(q, tooMany("registrations", wait))
		return
	}
	response, err := q.newRegistration()
	if err != nil {
		s.writeError(q, err)
		return
	}
	web.WriteJSON(q.w, http.StatusCreated, response)
}

func (q request) newRegistration() (*registrationResponse, error) {
	var asked clientMetadata
	body, err := io.ReadAll(q.r.Body)
	if err != nil || json.Unmarshal(body, &asked) != nil {
		return nil, refusal("invalid_client_metadata", "the body must be a JSON object of client metadata, of at most 16 KiB")
	}
	uris, err := q.usableRedirects(asked.RedirectURIs)
	if err != nil {
		return nil, err
	}
	kept := registration{Nonce: rand.Text(), Name: shortName(asked.Name), RedirectURIs: uris}
	response := &registrationResponse{
		clientMetadata: clientMetadata{Name: kept.Name, RedirectURIs: uris, AuthMethod: authNone},
		IssuedAt:       time.Now().Unix(),
		GrantTypes:     []string{"authorization_code", "refresh_token"},
		ResponseTypes:  []string{"code"},
	}
	if asked.AuthMethod == authBasic || asked.AuthMethod == authPost {
		response.AuthMethod = asked.AuthMethod
		response.Secret = rand.Text()
		response.SecretExpiry = new(int64) // never
		kept.SecretDigest = digest(response.Secret)
	}
	response.ClientID = registrationPrefix + base64.RawURLEncoding.EncodeToString(wire.Encode(kept))
	if len(response.ClientID) > maxClientID {
		return nil, refusal("invalid_client_metadata", "the redirect_uris are too many or too long; register about 1 KiB of them at most")
	}
	return response, nil
}

// usableRedirects leaves out the URIs that the config does not allow, since a client may register several and use one.
func (q request) usableRedirects(uris []string) (usable []string, _ error) {
	if len(uris) == 0 {
		return nil, refusal("invalid_redirect_uri", "redirect_uris is needed")
	}
	for _, uri := range uris {
		if err := redirect.Check(uri); err != nil {
			return nil, refusal("invalid_redirect_uri", "the redirect URI %.100s %v", uri, err)
		}
		if redirect.Allowed(q.settings.AllowedRedirects, uri) {
			usable = append(usable, uri)
		}
	}
	if usable == nil {
		return nil, refusal("invalid_redirect_uri", "none of the redirect_uris is in auth.authorization_server.allowed_redirects")
	}
	return usable, nil
}

// registeredClient reads a dynamic client_id.
func registeredClient(id string) (client, bool) {
	encoded, dynamic := strings.CutPrefix(id, registrationPrefix)
	if !dynamic || len(id) > maxClientID {
		return client{}, false
	}
	var kept registration
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(text, &kept) != nil {
		return client{}, false
	}
	return client{id: id, name: shortName(kept.Name), redirectURIs: kept.RedirectURIs, secretDigest: kept.SecretDigest}, true
}
