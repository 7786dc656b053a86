package mcptest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Provider is an OpenID provider and OAuth server whose faults a test can choose.
// It approves every login, as the user that the parameter "user" names.
type Provider struct {
	URL string

	mu       sync.Mutex
	habits   Habits
	key      jose.JSONWebKey
	codes    map[string]url.Values
	access   map[string]Claims
	refresh  map[string]Claims
	requests []url.Values
}

// Habits are a Provider's departures from the ordinary.
type Habits struct {
	// Down answers everything with 503.
	Down           bool
	NoRegistration bool
	RefuseResource bool
	// CatchAll answers an unknown path with 200 and JSON. PromiseIss says that answers have an iss, which they lack.
	CatchAll, PromiseIss bool
	// TokenType is Bearer by default.
	TokenType string
	// Lifetime is that of access tokens, in seconds; an hour by default.
	Lifetime int
	// Pairwise says in its metadata that each application gets a different sub.
	Pairwise bool
	// IDClaims, if set, returns more claims for a user's ID token, given the scope that was asked for.
	IDClaims func(user, scope string) map[string]any
}

// Claims are a token's.
type Claims struct {
	Issuer   string   `json:"iss"`
	Subject  string   `json:"sub"`
	Audience string   `json:"aud"`
	Expiry   int64    `json:"exp"`
	ID       string   `json:"jti"`
	Nonce    string   `json:"nonce,omitempty"`
	Scope    string   `json:"scope,omitempty"`
	Email    string   `json:"email,omitempty"`
	Team     string   `json:"team,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	// More are added to those, and win over them.
	More map[string]any `json:"-"`
}

// NewProvider serves until the test ends.
func NewProvider(t testing.TB, habits Habits) *Provider {
	p := &Provider{habits: habits, codes: map[string]url.Values{}, access: map[string]Claims{}, refresh: map[string]Claims{}}
	p.Rotate()
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Behave changes its habits.
func (p *Provider) Behave(habits Habits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.habits = habits
}

// Rotate replaces its signing key.
func (p *Provider) Rotate() {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: "ES256"}
}

// Sign returns a token. Its issuer and its expiry have defaults.
func (p *Provider) Sign(claims Claims) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sign(claims)
}

func (p *Provider) sign(claims Claims) string {
	claims.Issuer = cmp.Or(claims.Issuer, p.URL)
	claims.Expiry = cmp.Or(claims.Expiry, time.Now().Unix()+3600)
	claims.ID = rand.Text()
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key}, nil)
	token, _ := jwt.Signed(signer).Claims(claims).Claims(claims.More).Serialize()
	return token
}

// Revoke ends every access token, and with logins every refresh token too.
func (p *Provider) Revoke(logins bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.access)
	if logins {
		clear(p.refresh)
	}
}

// Requests returns the token requests so far whose grant_type has this ending. A registration has the type "registration".
func (p *Provider) Requests(grant string) []url.Values {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests),
		func(form url.Values) bool { return !strings.HasSuffix(form.Get("grant_type"), grant) })
}

// Holder returns the claims of the live access token in a request's header.
func (p *Provider) Holder(header http.Header) Claims {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.access[strings.TrimPrefix(header.Get("Authorization"), "Bearer ")]
}

// Protect makes an upstream take only this provider's tokens. Its tool "write" needs the scope given, if any.
func (p *Provider) Protect(s *Server, writeScope string) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request, m Message) bool {
		switch holder := p.Holder(r.Header); {
		case r.URL.Path == "/metadata":
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, s.URL, p.URL)
		case holder.Subject == "":
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/metadata"`)
			w.WriteHeader(http.StatusUnauthorized)
		case TextAt(m.Params, "name") == "write" && !strings.Contains(holder.Scope, writeScope):
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="`+writeScope+`"`)
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = r.ParseForm()
	switch {
	case p.habits.Down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case p.habits.RefuseResource && r.Form.Has("resource"):
		http.Error(w, `{"error":"invalid_target"}`, http.StatusBadRequest)
	case r.URL.Path == "/.well-known/openid-configuration":
		fmt.Fprintf(w, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","jwks_uri":"%[1]s/keys",`+
			`"code_challenge_methods_supported":["S256"],"client_id_metadata_document_supported":true,"registration_endpoint":%[2]q,`+
			`"authorization_response_iss_parameter_supported":%[3]t%[4]s}`,
			p.URL, map[bool]string{false: p.URL + "/register"}[p.habits.NoRegistration], p.habits.PromiseIss,
			map[bool]string{true: `,"subject_types_supported":["pairwise"],"scopes_supported":["openid","profile"]`}[p.habits.Pairwise])
	case r.URL.Path == "/keys":
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.key.Public()}})
	case r.URL.Path == "/register":
		body, _ := io.ReadAll(r.Body)
		p.requests = append(p.requests, url.Values{"grant_type": {"registration"}, "metadata": {string(body)}})
		fmt.Fprint(w, `{"client_id":"registered"}`)
	case r.URL.Path == "/authorize":
		code := rand.Text()
		p.codes[code] = r.Form
		http.Redirect(w, r, r.Form.Get("redirect_uri")+"?"+
			url.Values{"code": {code}, "state": r.Form["state"]}.Encode(), http.StatusFound)
	case r.URL.Path == "/token":
		p.token(w, r)
	case p.habits.CatchAll:
		fmt.Fprint(w, `{"status":"ok"}`)
	default:
		http.NotFound(w, r)
	}
}

func (p *Provider) token(w http.ResponseWriter, r *http.Request) {
	form := r.Form
	if id, secret, ok := r.BasicAuth(); ok {
		form["client_id"] = []string{id}
		form["client_secret"] = []string{secret}
	}
	p.requests = append(p.requests, form)
	var claims Claims
	switch form.Get("grant_type") {
	case "authorization_code":
		asked := p.codes[form.Get("code")]
		proof := sha256.Sum256([]byte(form.Get("code_verifier")))
		delete(p.codes, form.Get("code"))
		if asked.Get("code_challenge") == base64.RawURLEncoding.EncodeToString(proof[:]) {
			claims = Claims{
				Subject:  cmp.Or(asked.Get("user"), "operator"),
				Scope:    asked.Get("scope"),
				Nonce:    asked.Get("nonce"),
				Audience: asked.Get("client_id"),
			}
		}
	case "refresh_token":
		claims = p.refresh[form.Get("refresh_token")]
		delete(p.refresh, form.Get("refresh_token"))
	case "client_credentials":
		claims.Subject = form.Get("client_id")
	default:
		if parsed, err := jwt.ParseSigned(form.Get("subject_token"), []jose.SignatureAlgorithm{jose.ES256}); err == nil {
			_ = parsed.Claims(p.key.Public(), &claims)
		}
	}
	if claims.Subject == "" {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
		return
	}
	if p.habits.IDClaims != nil {
		claims.More = p.habits.IDClaims(claims.Subject, claims.Scope)
	}
	access := "access-" + rand.Text()
	refresh := "refresh-" + rand.Text()
	p.access[access] = claims
	p.refresh[refresh] = claims
	fmt.Fprintf(w, `{"token_type":%q,"access_token":%q,"refresh_token":%q,"id_token":%q,"expires_in":%d}`,
		cmp.Or(p.habits.TokenType, "Bearer"), access, refresh, p.sign(claims), cmp.Or(p.habits.Lifetime, 3600))
}
