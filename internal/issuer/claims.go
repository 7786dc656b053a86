package issuer

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/internal/condition"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file reads a caller out of a verified token's claims.

// ClaimAt finds a claim by its name, or else by a dotted path such as realm_access.roles.
func ClaimAt(claims wire.Value, name string) wire.Value {
	if whole := claims.Get(name); whole.Exists() {
		return whole
	}
	for step := range strings.SplitSeq(name, ".") {
		claims = claims.Get(step)
	}
	return claims
}

// CallerOf returns the caller that verified claims describe, if the settings let that caller in.
func (is *Issuer) CallerOf(payload []byte, expiry time.Time) (*identity.Caller, error) {
	claims := wire.Trusted(payload)
	qualifier := ""
	if is.settings.Name != "" {
		qualifier = is.settings.Name + "/"
	}
	subject := ClaimAt(claims, is.settings.SubjectClaim).Text()
	// Space at either end would be lost in a header, and make one user of two.
	if subject == "" || subject != strings.TrimSpace(subject) || strings.ContainsFunc(subject, unicode.IsControl) ||
		subject == identity.Gateway || qualifier+subject == identity.Anonymous ||
		(qualifier == "" && strings.HasPrefix(subject, identity.KeyQualifier)) {
		return nil, errors.New("the token has no subject that can be used")
	}
	caller := identity.New(is.settings.Issuer, subject)
	caller.Name = qualifier + subject
	caller.Claims = payload
	caller.Expiry = expiry
	caller.IssuedAt = issuedAt(claims)
	if verified := claims.Get("email_verified"); !verified.Exists() || verified.IsTrue() || verified.Is("true") {
		caller.Email = claims.Get("email").Text()
	} else if is.settings.SubjectClaim == "email" {
		return nil, errors.New("the token's email is its subject, and is not verified")
	}
	if caller.Email == "" {
		caller.Missing.Email = "the token has no verified email claim; have the provider put one in access tokens"
	}
	groups, missing := groupsOf(claims, is.settings.GroupsClaim)
	for _, group := range groups {
		caller.Groups = append(caller.Groups, qualifier+group)
	}
	if missing != "" {
		caller.Missing.Groups = missing
		caller.Missing.GroupsClaim = is.settings.GroupsClaim
	}
	caller.Person = is.personOf(caller, claims)
	if err := is.checkRequire(caller); err != nil {
		return nil, err
	}
	return caller, nil
}

// issuedAt is zero for a token that does not say.
func issuedAt(claims wire.Value) time.Time {
	var at jwt.NumericDate
	if at.UnmarshalJSON(claims.Get("iat").Raw()) != nil {
		return time.Time{}
	}
	return at.Time()
}

// checkRequire lets a caller in only if the condition is certainly true.
func (is *Issuer) checkRequire(caller *identity.Caller) error {
	if is.require == nil {
		return is.requireErr
	}
	reason := "this account may not use the gateway: it does not meet auth.oidc[].require"
	switch is.require.Foresee(caller) {
	case condition.True:
		return nil
	case condition.Unknown:
		reason += ", as far as the gateway can tell: " + is.require.Lacks(caller)
	case condition.Failed, condition.Depends:
		reason += ", or its token lacks a claim that the condition reads"
	case condition.False:
	}
	return &Forbidden{Caller: caller, Reason: reason}
}

// scopesOf returns all that a token grants. Providers write scopes as a list or with spaces between, and roles as a list.
func scopesOf(payload []byte) (granted []string) {
	claims := wire.Trusted(payload)
	for _, name := range []string{"scope", "scp", "roles"} {
		claim := claims.Get(name)
		granted = append(granted, strings.Fields(claim.Text())...)
		if claim.IsArray() {
			for item := range claim.Children() {
				granted = append(granted, item.Text())
			}
		}
	}
	return granted
}

// groupsOf returns the groups that a token lists. missing is set if the user
// may be in others too, and then says why and what to configure.
func groupsOf(claims wire.Value, name string) (groups []string, missing string) {
	claim := ClaimAt(claims, name)
	items := []wire.Value{claim}
	if claim.IsArray() || claim.IsObject() {
		items = slices.Collect(claim.Children())
	}
	for _, item := range items {
		switch {
		case item.Text() != "":
			groups = append(groups, item.Text())
		case item.Exists() && !item.IsString() && !item.IsNull():
			missing = "the token's " + name + " claim is not a list of names; set auth.oidc[].groups_claim to a claim that is"
		}
	}
	// Entra leaves the groups out of a token when there are over 200, and says so in one of these ways.
	hasGroups := claims.Get("hasgroups")
	if claims.Get("_claim_names").Get(name).Exists() || (name == "groups" && (hasGroups.IsTrue() || hasGroups.Is("true"))) {
		missing = "the provider left the user's " + name + " out of the token, as Entra does past 200 groups; " +
			"have it send only the groups that are assigned to the application, " +
			"or use app roles and set auth.oidc[].groups_claim to roles"
	}
	return groups, missing
}

func (is *Issuer) personOf(caller *identity.Caller, claims wire.Value) identity.Person {
	person := identity.Person{
		Source:   caller.Source,
		Subject:  caller.Subject,
		Sub:      claims.Get("sub").Text(),
		UID:      claims.Get("uid").Text(),
		OID:      claims.Get("oid").Text(),
		Tenant:   claims.Get("tid").Text(),
		Email:    caller.Email,
		Pairwise: is.latest.Load().metadata.pairwise(),
	}
	for _, name := range []string{"preferred_username", "upn", "email"} {
		if login := claims.Get(name).Text(); login != "" {
			person.Logins = append(person.Logins, login)
		}
	}
	for _, name := range []string{"client_id", "cid", "azp"} {
		person.Machine = person.Machine || claims.Get(name).Is(person.Sub)
	}
	return person
}

// isConsoleIDToken reports whether a token was issued to sign someone in to the gateway's pages.
// The audience alone cannot tell, since one application may be both that client and the API.
func (is *Issuer) isConsoleIDToken(payload []byte, audience jwt.Audience) bool {
	claims := wire.Trusted(payload)
	forConsole := is.login.ClientID != "" && (audience.Contains(is.login.ClientID) || claims.Get("azp").Is(is.login.ClientID))
	marked := claims.Get("nonce").Exists() || claims.Get("at_hash").Exists()
	// Keycloak before version 25 copies the nonce into access tokens, which it labels Bearer.
	return forConsole && marked && !claims.Get("typ").Is("Bearer")
}
