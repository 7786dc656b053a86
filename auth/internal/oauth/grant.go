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
	Issuer   string `json:"issuer"`
	TokenURL string `json:"token_url"`
	// Claimant is set if the metadata that named Issuer was read at another issuer's address, which it holds.
	Claimant string `json:"claimant,omitempty"`
	// RevokeURL is empty if the provider has none, or its metadata was not read.
	RevokeURL string       `json:"revoke_url,omitempty"`
	Resource  string       `json:"resource"`
	Redirect  string       `json:"redirect,omitempty"`
	Client    registration `json:"client"`
	// Scopes were asked for. Wanted are more that the upstream has asked for since.
	Scopes []string `json:"scopes,omitempty"`
	Wanted []string `json:"wanted,omitempty"`

	Access  string    `json:"access,omitempty"`
	Refresh string    `json:"refresh,omitempty"`
	Expiry  time.Time `json:"expiry,omitzero"`
	// RenewAt is a little before Expiry.
	RenewAt    time.Time `json:"renew_at,omitzero"`
	LoggedInAt time.Time `json:"logged_in_at,omitzero"`
	// Ended is set once the provider has refused the refresh token for good.
	Ended bool `json:"ended,omitempty"`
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
type refusal struct {
	status     int
	code, text string
}

func (r *refusal) Error() string { return r.text }

// failureOf turns an endpoint's error response into a *refusal, or into a plain error if it is an outage.
func failureOf(endpoint string, status int, code, description string) error {
	text := strings.TrimSpace(fmt.Sprintf("the %s endpoint answered HTTP %d %.100s %.300s", endpoint, status, code, description))
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		code == "temporarily_unavailable", code == "server_error", code == "slow_down":
		return errors.New(text)
	}
	return &refusal{status: status, code: code, text: text + remedyFor(code)}
}

// remedyFor returns the setting that usually cures an error code, to add to a message.
func remedyFor(code string) string {
	if code == "invalid_target" {
		return "; if the provider refuses the resource parameter, set oauth.send_resource: false"
	}
	return ""
}

// refusesClient reports whether the provider did not know the client, or did not accept its proof.
func refusesClient(err error) bool {
	no, refused := errors.AsType[*refusal](err)
	return refused && (no.code == "invalid_client" || no.code == "unauthorized_client" ||
		(no.code == "" && no.status == http.StatusUnauthorized))
}

// sendsResource is false for on_behalf_of, where the scope names the API.
func (c *Client) sendsResource() bool {
	return c.settings.SendResource && c.settings.Grant != "on_behalf_of"
}

// requestToken makes one request to the token endpoint.
func (c *Client) requestToken(ctx context.Context, g grant, params url.Values, proof clientProof) (*oauth2.Token, error) {
	// This type sends whichever grant_type it is given, and so serves for all.
	request := clientcredentials.Config{
		ClientID:       g.Client.ID,
		ClientSecret:   proof.secret,
		TokenURL:       g.TokenURL,
		EndpointParams: proof.withAssertion(params),
		AuthStyle:      oauth2.AuthStyleInParams,
	}
	if proof.basic {
		request.AuthStyle = oauth2.AuthStyleInHeader
	}
	// A caller who leaves must not cut off the answer: it may hold the only copy of a rotated refresh token.
	token, err := request.Token(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, c.http))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		secrets := redact.New([]string{
			proof.secret, proof.assertion, g.Refresh, params.Get("code"), params.Get("subject_token"), params.Get("assertion"),
		})
		return nil, failureOf("token", answer.Response.StatusCode, answer.ErrorCode, secrets.Text(answer.ErrorDescription))
	}
	if err != nil {
		return nil, fmt.Errorf("the token endpoint: %w", withoutURL(err))
	}
	return token, nil
}

// redeem asks the token endpoint, and returns the grant with its new tokens.
func (c *Client) redeem(ctx context.Context, g grant, params url.Values) (*grant, error) {
	if c.sendsResource() {
		params.Set("resource", g.Resource)
	}
	var token *oauth2.Token
	err := c.asClient(g, g.TokenURL, func(proof clientProof) (err error) {
		token, err = c.requestToken(ctx, g, params, proof)
		return err
	})
	if err != nil {
		return nil, err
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
