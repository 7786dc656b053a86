package gateway_test

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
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

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// standIn is an upstream and its authorization server, which is as strict as one real provider's docs say.
// Its issuer is URL + "/tenant/v2.0". The issuers at "/common/v2.0" and "/alias/v2.0" have the same endpoints.
type standIn struct {
	URL, Issuer string
	up          *mcptest.Server

	mu    sync.Mutex
	rules providerRules
	// codes, access and refresh hold the authorization request that each came from.
	codes, access, refresh map[string]url.Values
	// clients holds the scope that each dynamic client registered.
	clients  map[string]string
	requests map[string][]url.Values
}

type providerRules struct {
	// metadata returns members that replace the ordinary ones. A nil value removes one.
	metadata func(r *http.Request) map[string]any
	// refuse returns an error code, or "" to go on.
	refuse func(r *http.Request) string
	// refusalStatus is that of a refusal's response, 400 by default.
	refusalStatus int
	// offline says whether an authorization request earns a refresh token. By default each does.
	offline func(asked url.Values) bool
	// named is the first segment of the issuer that the upstream names, "tenant" by default.
	named string
	// scopes are the upstream's, "mcp" by default.
	scopes string
	// demands, if set, is a scope for want of which the upstream refuses every call.
	demands string
}

func newStandIn(t *testing.T, rules providerRules) *standIn {
	s := &standIn{
		rules: rules, up: mcptest.Start(t, "http", options{Modern: true}),
		codes: map[string]url.Values{}, access: map[string]url.Values{}, refresh: map[string]url.Values{},
		clients: map[string]string{}, requests: map[string][]url.Values{},
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL, s.Issuer = server.URL, server.URL+"/tenant/v2.0"
	s.up.Intercept(func(w http.ResponseWriter, r *http.Request, m mcptest.Message) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":["%s/%s/v2.0"],"scopes_supported":%s}`,
				s.up.URL, s.URL, cmp.Or(s.rules.named, "tenant"), quote(strings.Fields(cmp.Or(s.rules.scopes, "mcp"))))
		case s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] == nil:
			w.WriteHeader(http.StatusUnauthorized)
		case s.rules.demands != "" && m.Method == "tools/call":
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="`+s.rules.demands+`"`)
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})
	return s
}

// change runs f while no request is being served.
func (s *standIn) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *standIn) expireAccessTokens() { s.change(func() { clear(s.access) }) }

// received returns the forms that came to a path, refused or not.
func (s *standIn) received(path string) []url.Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests[path])
}

func (s *standIn) liveTokens() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.access) + len(s.refresh)
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if strings.HasSuffix(r.URL.Path, "/v2.0/.well-known/openid-configuration") {
		s.serveMetadata(w, r)
		return
	}
	_ = r.ParseForm()
	if id, secret, ok := r.BasicAuth(); ok {
		r.Form.Set("client_id", id)
		r.Form.Set("client_secret", secret)
	}
	if body, _ := io.ReadAll(r.Body); len(body) > 0 {
		r.Form.Set("scope", mcptest.TextAt(body, "scope"))
	}
	s.requests[r.URL.Path] = append(s.requests[r.URL.Path], r.Form)
	id := r.Form.Get("client_id")
	_, known := s.clients[id]
	var refusal string
	if s.rules.refuse != nil {
		refusal = s.rules.refuse(r)
	}
	switch {
	case strings.HasPrefix(id, "dynamic-") && !known:
		http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
	case r.URL.Path == "/authorize":
		answer := url.Values{"state": r.Form["state"], "error": {refusal}}
		if refusal == "" {
			answer = url.Values{"state": r.Form["state"], "code": {rand.Text()}}
			s.codes[answer.Get("code")] = r.Form
		}
		http.Redirect(w, r, r.Form.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	case refusal != "":
		w.WriteHeader(cmp.Or(s.rules.refusalStatus, http.StatusBadRequest))
		fmt.Fprintf(w, `{"error":%q}`, strings.TrimSpace(refusal))
	case r.URL.Path == "/token":
		s.serveToken(w, r.Form)
	case r.URL.Path == "/revoke":
		delete(s.access, r.Form.Get("token"))
		delete(s.refresh, r.Form.Get("token"))
	case r.Method == http.MethodPost:
		id = "dynamic-" + rand.Text()
		s.clients[id] = r.Form.Get("scope")
		fmt.Fprintf(w, `{"client_id":%q}`, id)
	default:
		http.NotFound(w, r)
	}
}

func (s *standIn) serveMetadata(w http.ResponseWriter, r *http.Request) {
	members := map[string]any{
		"issuer": s.Issuer, "authorization_endpoint": s.URL + "/authorize", "token_endpoint": s.URL + "/token",
		"revocation_endpoint": s.URL + "/revoke", "registration_endpoint": s.URL + "/register",
		"code_challenge_methods_supported": []string{"S256"}, "scopes_supported": []string{"openid", "offline_access"},
	}
	if s.rules.metadata != nil {
		maps.Copy(members, s.rules.metadata(r))
	}
	maps.DeleteFunc(members, func(_ string, value any) bool { return value == nil })
	_ = json.NewEncoder(w).Encode(members)
}

func (s *standIn) serveToken(w http.ResponseWriter, form url.Values) {
	asked, renewable := form, false
	switch form.Get("grant_type") {
	case "authorization_code":
		asked = s.codes[form.Get("code")]
		delete(s.codes, form.Get("code"))
		if proof := sha256.Sum256([]byte(form.Get("code_verifier"))); asked.Get("code_challenge") != base64URL(proof[:]) {
			asked = nil
		}
		renewable = s.rules.offline == nil || s.rules.offline(asked)
	case "refresh_token":
		asked = s.refresh[form.Get("refresh_token")]
	}
	if asked == nil {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	access, refresh := rand.Text(), ""
	s.access[access] = asked
	if renewable {
		refresh = rand.Text()
		s.refresh[refresh] = asked
	}
	fmt.Fprintf(w, `{"token_type":"Bearer","access_token":%q,"refresh_token":%q,"expires_in":3600}`, access, refresh)
}

func base64URL(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

func hasScope(form url.Values, scope string) bool {
	return slices.Contains(strings.Fields(form.Get("scope")), scope)
}

// clientKey is an RSA key and its certificate. Its file has another certificate first, and the key last.
type clientKey struct {
	file        string
	certificate *x509.Certificate
}

func newClientKey(t *testing.T) clientKey {
	private, err := rsa.GenerateKey(rand.Reader, 1024) // the smallest is the quickest to make
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, _ := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mcptest.NewCertificate(t).Pair.Leaf.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))
	return clientKey{mcptest.WriteFile(t, t.TempDir(), "client.pem", string(text)), certificate}
}

// verify returns the header of a request's assertion, and whether the key signed it for the endpoint alone.
func (k clientKey) verify(r *http.Request) (jose.Header, jwt.Claims, bool) {
	var asserted jwt.Claims
	parsed, err := jwt.ParseSigned(r.Form.Get("client_assertion"), []jose.SignatureAlgorithm{jose.RS256})
	if err != nil || parsed.Claims(k.certificate.PublicKey, &asserted) != nil {
		return jose.Header{}, asserted, false
	}
	return parsed.Headers[0], asserted, slices.Equal(asserted.Audience, []string{"http://" + r.Host + r.URL.Path})
}

// likeEntra has no registration, revocation or declared PKCE, and users who may not give consent. key may be zero.
func likeEntra(key clientKey) providerRules {
	return providerRules{
		named: "common", scopes: "api://app/use",
		metadata: func(r *http.Request) map[string]any {
			members := map[string]any{
				"code_challenge_methods_supported": nil, "registration_endpoint": nil, "revocation_endpoint": nil,
				"cloud_instance_name": "microsoftonline.com",
			}
			if strings.HasPrefix(r.URL.Path, "/common/") {
				members["issuer"] = "http://" + r.Host + "/{tenantid}/v2.0"
			}
			return members
		},
		offline: func(asked url.Values) bool { return hasScope(asked, "offline_access") },
		refuse: func(r *http.Request) string {
			grant := r.Form.Get("grant_type")
			switch {
			case r.Form.Has("resource"):
				return "invalid_target"
			case r.Form.Get("prompt") == "consent":
				return "consent_required"
			case strings.HasSuffix(grant, "token-exchange"):
				return "unsupported_grant_type"
			case r.URL.Path == "/authorize" && !hasScope(r.Form, "api://app/use"),
				strings.HasSuffix(grant, "jwt-bearer") && r.Form.Get("requested_token_use") != "on_behalf_of":
				return "invalid_request"
			case r.URL.Path != "/token" || key.certificate == nil:
				return ""
			}
			header, asserted, ok := key.verify(r)
			short, long := sha1.Sum(key.certificate.Raw), sha256.Sum256(key.certificate.Raw)
			if !ok || asserted.NotBefore == nil || header.ExtraHeaders["typ"] != "JWT" ||
				header.ExtraHeaders["x5t"] != base64URL(short[:]) || header.ExtraHeaders["x5t#S256"] != base64URL(long[:]) {
				return "invalid_client"
			}
			return ""
		},
	}
}

// likeOkta takes an assertion only if it names its key, and the very endpoint that it is sent to.
func likeOkta(key clientKey, keyID string) providerRules {
	return providerRules{refusalStatus: http.StatusUnauthorized, refuse: func(r *http.Request) string {
		if header, _, ok := key.verify(r); r.Method == http.MethodPost && (!ok || header.KeyID != keyID) {
			return "invalid_client"
		}
		return ""
	}}
}

// likeGoogle gives a refresh token only for access_type=offline, and to a returning user only with prompt=consent.
func likeGoogle() providerRules {
	return providerRules{
		metadata: func(*http.Request) map[string]any {
			return map[string]any{"registration_endpoint": nil, "scopes_supported": []string{"openid", "email", "profile"}}
		},
		offline: func(asked url.Values) bool {
			return asked.Get("access_type") == "offline" && asked.Get("prompt") == "consent"
		},
	}
}

// likeKeycloak lists offline_access, which this client lacks.
func likeKeycloak() providerRules {
	return providerRules{
		metadata: func(r *http.Request) map[string]any {
			return map[string]any{"registration_endpoint": "http://" + r.Host + "/clients-registrations/openid-connect"}
		},
		refuse: func(r *http.Request) string {
			if hasScope(r.Form, "offline_access") {
				return "invalid_scope"
			}
			return ""
		},
	}
}
