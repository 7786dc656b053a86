package issuer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

var (
	// ErrDown is no fault of the token, and the client should keep it.
	ErrDown = errors.New("the token cannot be checked, because its issuer is not reachable; retry later")
	// ErrInvalid tells the sender nothing of why.
	ErrInvalid = errors.New("the credential is not valid")
)

// Forbidden is for a valid token whose holder may not come in.
type Forbidden struct {
	Caller *identity.Caller
	Reason string
	// Scopes is set if a token with these scopes would do.
	Scopes []string
}

func (f *Forbidden) Error() string { return f.Reason }

// Explained is a refusal, with what the operator needs to find the mistake.
type Explained struct {
	error
	// Detail is for the audit trail, and not for the client.
	Detail string
}

func (e *Explained) Unwrap() error { return e.error }

// Explain adds to a token's refusal the issuer and audience that came, and those that were expected.
func Explain(refusal error, token Unverified, expected ...config.Issuer) error {
	const mostAudiences = 5
	audience := token.audience()
	var entries []string
	for _, entry := range expected {
		entries = append(entries, fmt.Sprintf("issuer %q and audience %q", entry.Issuer, entry.Audience))
	}
	if entries == nil {
		entries = []string{"an API key, since auth.oidc is empty"}
	}
	detail := fmt.Sprintf("it has issuer %.200q and audience %.200q; expected %s",
		token.Issuer, []string(audience[:min(len(audience), mostAudiences)]), strings.Join(entries, ", or "))
	if strings.HasPrefix(token.Issuer, "https://sts.windows.net/") && len(expected) > 0 && expected[0].Issuer != token.Issuer {
		detail += "; this is a version 1 token of Entra's: set requestedAccessTokenVersion to 2 in the API's manifest"
	}
	return &Explained{error: refusal, Detail: detail}
}
