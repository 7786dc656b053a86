package authserver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/authn"
	"github.com/mcpgateway/mcp-gateway/internal/issuer"
)

// This file rotates refresh tokens, and checks the user again each time.

const (
	redemptionsPerMinute = 60
	providerTimeout      = 20 * time.Second
)

func (s *Server) refresh(q request, g *grant, serial int) error {
	isCurrent := serial == g.Serial
	if !isCurrent && !g.isWithinGrace(serial, q.settings.RefreshGrace) {
		return s.endAndRefuse(q, g, "a refresh token was used again after it had been replaced")
	}
	// The loser of a race gets what the winner got, and the provider is not asked twice.
	if !isCurrent && g.hasFreshAccessToken() && q.accessExpiry(g).After(time.Now()) {
		return s.checkUser(q, g)
	}
	if err := s.askProvider(q, g); err != nil {
		return err
	}
	if err := s.checkUser(q, g); err != nil {
		return err
	}
	return s.advance(q, g)
}

// askProvider renews the grant's session, if it has one that can be renewed.
func (s *Server) askProvider(q request, g *grant) error {
	provider := s.provider(q.gen)
	if g.Session == nil || g.Session.RefreshToken == "" || g.Caller.Source != q.gen.Config.Auth.ConsoleLogin.Issuer {
		return nil
	}
	// A client that hangs up must not lose the provider's next refresh token.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(q.r.Context()), providerTimeout)
	defer cancel()
	before := g.Session.RefreshToken
	err := provider.Renew(ctx, g.Session)
	if err != nil && !errors.Is(err, issuer.ErrDown) {
		return s.endAndRefuse(q, g, err.Error())
	}
	g.Caller.Claims = g.Session.Claims
	if g.Session.RefreshToken == before {
		return err
	}
	storeErr := s.grants.update(g, g.Serial)
	return cmp.Or(storeErr, err)
}

// checkUser ends the grant unless its user may still come in.
func (s *Server) checkUser(q request, g *grant) error {
	if !q.gen.Revocations.Loaded() {
		return authn.ErrStoreDown
	}
	if g.Session != nil {
		if g.Caller.Source != q.gen.Config.Auth.ConsoleLogin.Issuer {
			return s.endAndRefuse(q, g, "the user's provider is no longer that of auth.console_login")
		}
		if _, err := s.provider(q.gen).CallerOfSession(g.Session); err != nil {
			return s.endAndRefuse(q, g, err.Error())
		}
	}
	switch holder := holderOf(q.gen, g.accessClaims("")); {
	case holder == nil || holder.ID() != g.CallerID:
		return s.endAndRefuse(q, g, "the user or their API key is no longer known")
	case q.gen.Revocations.Covers(holder):
		return s.endAndRefuse(q, g, "the sign-in was revoked")
	case !q.accessExpiry(g).After(time.Now()):
		return s.endAndRefuse(q, g, "the sign-in has reached its maximum age, since the provider gives no means to renew it")
	}
	return nil
}

// accessExpiry is when an access token that was issued now would have to expire.
func (q request) accessExpiry(g *grant) time.Time {
	life := q.settings.AccessTokenTTL
	if session := g.Session; session != nil {
		life = min(life, time.Until(session.ClaimsAt.Add(q.settings.ClaimsTTL)))
		if exchangesTokens(q.gen.Config) && !session.AccessExpiry.IsZero() {
			life = min(life, time.Until(session.AccessExpiry))
		}
	}
	return time.Now().Add(life)
}

// advance moves the grant on to its next refresh token.
func (s *Server) advance(q request, g *grant) error {
	loaded := g.Serial
	g.rotate(q.settings.RefreshGrace)
	g.AccessExpiry = q.accessExpiry(g)
	g.Expiry = time.Now().Add(q.settings.RefreshTokenTTL)
	return s.grants.update(g, loaded)
}
