package identity

import (
	"regexp"
	"slices"
	"strings"
)

// Person is what one credential shows of the person behind it. Providers give
// one person several ids, so two callers can be the same person. A Person
// serves only to find that out: rules, sessions and logins go by Caller.ID.
//
// It is stored in requests for approval and in connect links, as JSON.
type Person struct {
	Source  string `json:"source"`
	Subject string `json:"subject"`
	// Sub is the sub claim. It differs from Subject under another subject_claim.
	Sub string `json:"sub,omitempty"`
	// UID is in Okta's access tokens, and is the sub of the same user's ID tokens.
	UID string `json:"uid,omitempty"`
	// OID is Entra's id for a user of Tenant, which is the same for every application.
	OID    string `json:"oid,omitempty"`
	Tenant string `json:"tid,omitempty"`
	// Email and Logins can change hands, so they may refuse a person and never admit one.
	Email  string   `json:"email,omitempty"`
	Logins []string `json:"logins,omitempty"`
	// Pairwise is set if the issuer gives each application a different sub for one user.
	Pairwise bool `json:"pairwise,omitempty"`
	// Machine is set if the token is a client's own, with no person behind it.
	Machine bool `json:"machine,omitempty"`
}

// Is reports whether the two are certainly one person, by an id that their source gave them.
func (p Person) Is(other Person) bool {
	if p.Source != other.Source {
		return false
	}
	// Under a subject_claim of the operator's choice, that claim alone says who is who.
	goesBySub := p.Subject == p.Sub && other.Subject == other.Sub
	return p.Subject == other.Subject || (goesBySub && p.sharesProviderID(other))
}

// sharesProviderID compares the ids that hold across a provider's issuers, such as Entra's v1 and v2.
func (p Person) sharesProviderID(other Person) bool {
	return same(p.OID, other.OID) || same(p.UID, other.UID) || same(p.UID, other.Sub) || same(p.Sub, other.UID)
}

// Doubt returns "" if someone who has signed in is certainly not the other, a caller.
// Otherwise it says why they could be one person, and what the operator can configure.
func (p Person) Doubt(other Person) string {
	switch {
	case p.Is(other), p.sharesProviderID(other), p.Source == other.Source && same(p.Sub, other.Sub):
		return "both credentials have the same user id"
	case p.sharesName(other):
		return "both credentials have the same email address or login; give different people different ones"
	case p.Machine || other.Machine:
		return ""
	case other.Source == APIKey && other.Email != "" && p.Sub != "" && !slices.ContainsFunc(p.names(), looksLikeEmail):
		return "the caller's API key has an email address, and your token has none; add email to auth.console_login.scopes"
	case p.Source != other.Source && !same(p.Tenant, other.Tenant):
		return ""
	case p.OID != "" && other.OID != "":
		return ""
	case p.Source == other.Source && p.Subject != p.Sub:
		return "" // an API key's subject, or a subject_claim that the operator chose
	case p.OID != "" || other.OID != "":
		return "only one of their tokens has the oid claim; add profile to auth.console_login.scopes, and sign in again"
	case p.Email != "" && other.Email != "":
		return ""
	case p.Pairwise || other.Pairwise:
		return "the provider gives each application a different sub; " + needsCommonClaim
	case p.UID == "" && other.UID == "" && looksLikeEmail(p.Subject) != looksLikeEmail(other.Subject):
		return "one token's sub is a login and the other's is an id; " + needsCommonClaim
	}
	return ""
}

const needsCommonClaim = "have the provider put email in both access tokens and ID tokens (see auth.console_login.scopes), " +
	"or set auth.oidc[].subject_claim to a claim that is the same in both"

// sharesName compares logins within one source, and email addresses across sources too.
func (p Person) sharesName(other Person) bool {
	theirs := other.names()
	return slices.ContainsFunc(p.names(), func(name string) bool {
		return slices.Contains(theirs, name) && (p.Source == other.Source || looksLikeEmail(name))
	})
}

func (p Person) names() []string {
	var names []string
	for _, name := range slices.Concat([]string{p.Subject, p.Email}, p.Logins) {
		if name != "" {
			names = append(names, strings.ToLower(name))
		}
	}
	return names
}

var emailShape = regexp.MustCompile(`^[^@]+@[^@]+\.[^@]+$`)

func looksLikeEmail(name string) bool { return emailShape.MatchString(name) }

func same(a, b string) bool { return a != "" && a == b }
