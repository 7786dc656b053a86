package authserver

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/redirect"
)

// How a client proves itself at the token endpoint.
const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
)

const maxNameLength = 80

// client is an OAuth client, however it became known.
type client struct {
	id, name     string
	redirectURIs []string
	// secretDigest is "" for a public client.
	secretDigest string
	// configured is set for a client in the config. All that the others say of themselves is their own claim.
	configured bool
	// documentHost is where its metadata document is, if it has one.
	documentHost string
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func equalSecrets(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func shortName(name string) string {
	letters := []rune(strings.TrimSpace(name))
	if len(letters) > maxNameLength {
		return string(letters[:maxNameLength-1]) + "…"
	}
	return string(letters)
}

// findClient fetches nothing: a client that has a metadata document comes back with only its id and that host.
func (q request) findClient(id string) (client, error) {
	for _, entry := range q.settings.Clients {
		if entry.ClientID != id {
			continue
		}
		c := client{id: id, name: cmp.Or(entry.ClientName, id), redirectURIs: entry.RedirectURIs, configured: true}
		if entry.ClientSecret != "" {
			c.secretDigest = digest(entry.ClientSecret)
		}
		return c, nil
	}
	if c, ok := registeredClient(id); ok {
		return c, nil
	}
	if host := documentHost(id); host != "" && q.settings.MetadataDocuments {
		return client{id: id, documentHost: host}, nil
	}
	return client{}, invalidClient("the client_id is not known; register the client again")
}

func invalidClient(why string) error {
	e := refusal("invalid_client", "%s", why)
	e.status = http.StatusUnauthorized
	return e
}

// redirectFor returns where the client's code goes, given the redirect_uri that it sent.
func (q request) redirectFor(c client, uri string) (string, error) {
	if uri == "" && len(c.redirectURIs) == 1 {
		uri = c.redirectURIs[0]
	}
	if !slices.ContainsFunc(c.redirectURIs, func(registered string) bool { return redirect.Matches(registered, uri) }) {
		return "", refusal("invalid_request", "the redirect_uri is not one that the client registered")
	}
	if !q.allowsRedirect(c, uri) {
		return "", refusal("invalid_request", "the redirect_uri is not in auth.authorization_server.allowed_redirects")
	}
	return uri, nil
}

func (q request) allowsRedirect(c client, uri string) bool {
	return c.configured || redirect.Allowed(q.settings.AllowedRedirects, uri)
}

// authenticateClient reads the form of a token or revocation request, and returns the client that sent it.
func (q request) authenticateClient() (client, error) {
	if q.r.ParseForm() != nil || len(q.r.PostForm) == 0 {
		return client{}, refusal("invalid_request", "the body must be application/x-www-form-urlencoded, and at most 16 KiB")
	}
	form := q.r.PostForm
	if err := checkOnce(form); err != nil {
		return client{}, err
	}
	id, secret := form.Get("client_id"), form.Get("client_secret")
	sentSecret := secret
	if user, password, basic := q.r.BasicAuth(); basic {
		user, _ = url.QueryUnescape(user)
		if id != "" && id != user {
			return client{}, refusal("invalid_request", "the request names two clients")
		}
		id = user
		sentSecret = password // many clients leave out the escaping that the RFC asks for
		secret, _ = url.QueryUnescape(password)
	}
	c, err := q.findClient(id)
	if err != nil {
		return client{}, err
	}
	if c.secretDigest != "" && !equalSecrets(c.secretDigest, digest(secret)) && !equalSecrets(c.secretDigest, digest(sentSecret)) {
		return client{}, invalidClient("the client's secret is missing or wrong")
	}
	return c, nil
}

// checkOnce refuses a parameter that two readers could take different values of. RFC 8707 lets resource repeat.
func checkOnce(params url.Values) error {
	for name, values := range params {
		if len(values) > 1 && name != "resource" {
			return refusal("invalid_request", "the parameter %.40s appears twice", name)
		}
	}
	return nil
}
