package auth

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file reads a caller out of a verified token's claims.

// claimAt finds a claim by its name, or else by a dotted path such as realm_access.roles.
func claimAt(claims wire.Value, name string) wire.Value {
	if whole := claims.Get(name); whole.Exists() {
		return whole
	}
	for step := range strings.SplitSeq(name, ".") {
		claims = claims.Get(step)
	}
	return claims
}

func (is *issuer) callerOf(payload []byte, token string, expiry time.Time) (*identity.Caller, error) {
	claims := wire.Trusted(payload)
	qualifier := ""
	if is.settings.Name != "" {
		qualifier = is.settings.Name + "/"
	}
	subject := claimAt(claims, is.settings.SubjectClaim).Text()
	// Space at either end would be lost in a header, and make one user of two.
	if subject == "" || subject != strings.TrimSpace(subject) || strings.ContainsFunc(subject, unicode.IsControl) ||
		subject == identity.Gateway || qualifier+subject == identity.Anonymous {
		return nil, errors.New("the token has no subject that can be used")
	}
	caller := identity.New(is.settings.Issuer, subject)
	caller.Name = qualifier + subject
	caller.Claims = payload
	caller.Token = token
	caller.Expiry = expiry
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
	return caller, nil
}

// groupsOf returns the groups that a token lists. missing is set if the user
// may be in others too, and then says why and what to configure.
func groupsOf(claims wire.Value, name string) (groups []string, missing string) {
	claim := claimAt(claims, name)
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

func (is *issuer) personOf(caller *identity.Caller, claims wire.Value) identity.Person {
	person := identity.Person{
		Source:   caller.Source,
		Subject:  caller.Subject,
		Sub:      claims.Get("sub").Text(),
		UID:      claims.Get("uid").Text(),
		OID:      claims.Get("oid").Text(),
		Tenant:   claims.Get("tid").Text(),
		Email:    caller.Email,
		Pairwise: is.latest.Load().pairwise,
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
func (is *issuer) isConsoleIDToken(payload []byte, audience jwt.Audience) bool {
	claims := wire.Trusted(payload)
	forConsole := is.consoleClient != "" && (audience.Contains(is.consoleClient) || claims.Get("azp").Is(is.consoleClient))
	marked := claims.Get("nonce").Exists() || claims.Get("at_hash").Exists()
	// Keycloak before version 25 copies the nonce into access tokens, which it labels Bearer.
	return forConsole && marked && !claims.Get("typ").Is("Bearer")
}
