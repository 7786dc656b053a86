// Package identity says who a caller is. How that was established is the auth package's business.
package identity

import "strconv"

// The sources that are not an issuer.
const (
	Anonymous = "anonymous"
	APIKey    = "key"
	Admin     = "admin"
)

// Caller is a source and a subject: one source's "bob" is not another's.
type Caller struct {
	Source  string
	Subject string
	Groups  []string

	id string
}

// New returns a Caller.
func New(source, subject string, groups []string) *Caller {
	return &Caller{Source: source, Subject: subject, Groups: groups, id: strconv.Itoa(len(source)) + ":" + source + ":" + subject}
}

// ID tells callers apart. Sealed tokens and stored values are bound to it, so its form is fixed.
func (c *Caller) ID() string { return c.id }
