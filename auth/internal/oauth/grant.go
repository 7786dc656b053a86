package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// grant is an account's tokens, with all that it takes to renew them. So they go
// back to the issuer that gave them, whatever the upstream says later.
type grant struct {
	Issuer   string       `json:"issuer"`
	TokenURL string       `json:"token_url"`
	Resource string       `json:"resource"`
	Redirect string       `json:"redirect,omitempty"`
	Client   registration `json:"client"`
	// Scopes were asked for. Wanted are more that the upstream has asked for since.
	Scopes []string `json:"scopes,omitempty"`
	Wanted []string `json:"wanted,omitempty"`

	Access  string    `json:"access,omitempty"`
	Refresh string    `json:"refresh,omitempty"`
	Expiry  time.Time `json:"expiry,omitzero"`
	// RenewAt is a little before Expiry.
	RenewAt    time.Time `json:"renew_at,omitzero"`
	LoggedInAt time.Time `json:"logged_in_at,omitzero"`
}

// validUntil reports whether the grant has an access token and the deadline has not passed. Zero means no deadline.
func (g *grant) validUntil(until time.Time) bool {
	return g != nil && g.Access != "" && (until.IsZero() || time.Now().Before(until))
}

func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		if !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

// refusal is an error response from an authorization server, as opposed to an outage.
type refusal struct{ code, text string }

func (r *refusal) Error() string { return r.text }

// redeem asks the token endpoint, and returns the grant with its new tokens.
func (c *Client) redeem(ctx context.Context, g grant, params url.Values) (*grant, error) {
	if c.settings.SendResource {
		params.Set("resource", g.Resource)
	}
	// This type sends whichever grant_type it is given, and so serves for all.
	request := clientcredentials.Config{
		ClientID:       g.Client.ID,
		TokenURL:       g.TokenURL,
		EndpointParams: params,
		AuthStyle:      oauth2.AuthStyleInParams,
	}
	secret := g.Client.Secret
	if g.Client.ID == c.settings.ClientID {
		secret = c.settings.ClientSecret
	}
	switch g.Client.Method {
	case "client_secret_basic":
		request.ClientSecret = secret
		request.AuthStyle = oauth2.AuthStyleInHeader
	case "client_secret_post":
		request.ClientSecret = secret
	case "private_key_jwt":
		assertion, err := c.assertion(cmp.Or(g.Issuer, g.TokenURL))
		if err != nil {
			return nil, err
		}
		params.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		params.Set("client_assertion", assertion)
	}
	// A caller who leaves must not cut off the answer: it may hold the only copy of a rotated refresh token.
	token, err := request.Token(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, c.http))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := answer.Response.StatusCode
		secrets := redact.New([]string{secret, g.Refresh, params.Get("code"), params.Get("subject_token")})
		text := fmt.Sprintf("the token endpoint answered HTTP %d %.100s %.300s",
			status, answer.ErrorCode, secrets.Text(answer.ErrorDescription))
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return nil, errors.New(strings.TrimSpace(text))
		}
		return nil, &refusal{answer.ErrorCode, strings.TrimSpace(text)}
	}
	if err != nil {
		return nil, fmt.Errorf("the token endpoint: %w", withoutURL(err))
	}
	// Providers have many words for a bearer token, so only these two, which are not bearer tokens, are refused.
	if kind := strings.ToLower(token.TokenType); kind == "dpop" || kind == "n_a" {
		return nil, &refusal{text: "the token endpoint gave a token of type " + token.TokenType +
			", and the gateway sends only bearer tokens"}
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, errors.New("the token endpoint gave a token that cannot go in a header")
	}
	g.Access = token.AccessToken
	g.Refresh = cmp.Or(token.RefreshToken, g.Refresh)
	g.Expiry = token.Expiry
	g.RenewAt = time.Time{}
	if !g.Expiry.IsZero() {
		g.RenewAt = g.Expiry.Add(-min(time.Until(g.Expiry)/4, time.Minute))
	}
	return &g, nil
}
