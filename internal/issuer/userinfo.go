package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var errOtherUserInfo = errors.New("the provider's userinfo is another user's")

// withUserInfo returns an ID token's claims, with those that only userinfo has. Okta and others keep
// groups out of the ID token of a code flow, and a user who seemed to be in none would pass a deny rule.
func (is *Issuer) withUserInfo(ctx context.Context, id *idToken, accessToken string) ([]byte, error) {
	lacks := func(name string) bool { return !ClaimAt(wire.Trusted(id.claims), name).Exists() }
	if !slices.ContainsFunc([]string{is.settings.GroupsClaim, is.settings.SubjectClaim, "email"}, lacks) {
		return id.claims, nil
	}
	info, err := is.userInfo(ctx, accessToken)
	if err != nil || info == nil {
		return id.claims, err
	}
	if !wire.Trusted(info["sub"]).Is(id.Subject) {
		return nil, errOtherUserInfo
	}
	// The ID token's claims win.
	if err := json.Unmarshal(id.claims, &info); err != nil {
		return nil, err
	}
	return wire.Encode(info), nil
}

// renewFromUserInfo lays the provider's userinfo over the session's claims.
func (is *Issuer) renewFromUserInfo(ctx context.Context, s *Session) error {
	info, err := is.userInfo(ctx, s.AccessToken)
	if err != nil || info == nil {
		return err
	}
	before, after := wire.Trusted(s.Claims), wire.Trusted(wire.Encode(info))
	if !before.Get("sub").Is(after.Get("sub").Text()) {
		return errOtherUserInfo
	}
	var claims map[string]json.RawMessage
	if err := json.Unmarshal(s.Claims, &claims); err != nil {
		return err
	}
	// A claim that userinfo lacks may have been taken away, or may never be there. It stays, and goes on ageing.
	if confirmsAll(claims, info) {
		s.ClaimsAt = time.Now()
	}
	maps.Copy(claims, info)
	s.Claims = wire.Encode(claims)
	return nil
}

// confirmsAll reports whether userinfo has each claim that describes the user, as opposed to the ID token itself.
func confirmsAll(claims, info map[string]json.RawMessage) bool {
	ofTheToken := []string{
		"iss", "aud", "exp", "iat", "nbf", "jti", "nonce", "azp", "at_hash", "c_hash", "s_hash",
		"auth_time", "acr", "amr", "sid", "typ", "ver", "scope",
	}
	for name := range claims {
		if info[name] == nil && !slices.Contains(ofTheToken, name) {
			return false
		}
	}
	return true
}

// userInfo returns nil if the provider has none for this token.
func (is *Issuer) userInfo(ctx context.Context, accessToken string) (map[string]json.RawMessage, error) {
	address := is.latest.Load().metadata.UserInfoURL
	if address == "" {
		return nil, nil
	}
	client, err := is.httpClient()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, err)
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDown, err)
	}
	defer response.Body.Close()
	if isOutage(response.StatusCode) {
		return nil, fmt.Errorf("%w: its userinfo endpoint answered %s", ErrDown, response.Status)
	}
	var info map[string]json.RawMessage
	if response.StatusCode == http.StatusOK {
		_ = json.NewDecoder(io.LimitReader(response.Body, maxDocument)).Decode(&info) // a signed answer stays unread
	}
	return info, nil
}
