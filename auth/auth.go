// Package auth establishes who is calling. It knows credentials, and nothing of
// MCP. Its API is made of internal types, because it serves the gateway package.
package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// Why a request has no caller.
var (
	ErrNoCredential  = errors.New("this gateway needs a credential; send it as Authorization: Bearer")
	ErrBadCredential = errors.New("the credential is not valid")
)

// Authenticator holds the credentials of one config.
type Authenticator struct {
	// byDigest is looked up by a hash, so the time that takes tells nothing of any key.
	byDigest  map[[sha256.Size]byte]*identity.Caller
	anonymous *identity.Caller
	enabled   bool
}

// New returns an Authenticator that also knows the admin token.
func New(settings config.Auth, adminToken string) *Authenticator {
	a := &Authenticator{byDigest: map[[sha256.Size]byte]*identity.Caller{}, enabled: settings.Enabled()}
	if settings.Anonymous {
		a.anonymous = identity.New(identity.Anonymous, identity.Anonymous, nil)
	}
	for _, key := range settings.APIKeys {
		if digest, err := hex.DecodeString(key.KeySHA256); err == nil && len(digest) == sha256.Size {
			a.byDigest[[sha256.Size]byte(digest)] = identity.New(identity.APIKey, key.Subject, key.Groups)
		}
	}
	a.byDigest[sha256.Sum256([]byte(adminToken))] = identity.New(identity.Admin, identity.Admin, nil)
	return a
}

// Identify returns the caller whose credential a request carries. It never returns the anonymous one.
func (a *Authenticator) Identify(header http.Header) (*identity.Caller, error) {
	values := header["Authorization"]
	if len(values) == 0 {
		return nil, ErrNoCredential
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if token = strings.TrimSpace(token); len(values) > 1 || token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, ErrBadCredential
	}
	if caller := a.byDigest[sha256.Sum256([]byte(token))]; caller != nil {
		return caller, nil
	}
	return nil, ErrBadCredential
}

// Authenticate returns the caller of an MCP request. A wrong credential is
// refused even where none is needed, unless the gateway takes none at all.
func (a *Authenticator) Authenticate(header http.Header) (*identity.Caller, error) {
	if !a.enabled {
		return a.anonymous, nil
	}
	caller, err := a.Identify(header)
	if errors.Is(err, ErrNoCredential) && a.anonymous != nil {
		return a.anonymous, nil
	}
	return caller, err
}
