package config

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config/internal/syntax"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// This file takes the secrets out of the values that make a server's Identity. It is stricter about
// what is a secret than the log is. Taking a database's name for one would let an approval for staging
// run on production, while missing a secret only costs a second approval when it is rotated.

var (
	// secretName matches whole words, so that KEYSPACE is no key. It expects lower case with _ between words.
	secretName = regexp.MustCompile(`(^|_)((api|access|auth|secret|private)?(token|key)|(client)?secret|` +
		`(pg)?passw(or)?d|pass(phrase)?|pwd|pat|sig|credentials?|auth|authorization|cookie)s?($|_)`)
	wordBoundary = regexp.MustCompile(`([a-z0-9])([A-Z])|[^A-Za-z0-9]+`)
	// nameOrID matches what looks random to the log and is more likely to name a system: words, a number, a UUID.
	nameOrID = regexp.MustCompile(`^([a-z]+\d{0,2}([-_.][a-z]*\d{0,2})*|\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)
	// assignment matches name=value in a query, a flag or a connection string.
	assignment = regexp.MustCompile(`([\w.-]+)=([^\s;&]+)`)
)

func isSecretName(name string) bool {
	return secretName.MatchString(strings.ToLower(wordBoundary.ReplaceAllString(name, "${1}_${2}")))
}

func isOpaque(value string) bool { return syntax.LooksRandom(value) && !nameOrID.MatchString(value) }

// withoutSecrets masks the secrets in a value that stands under a name. expanded are the secrets that
// ${…} put into this one value: a password that is "staging" must not hide that word in another.
func withoutSecrets(name, value string, expanded []string) string {
	var secrets []string
	for _, secret := range expanded {
		// An address from a file is secret as a whole, and still names the system.
		if _, isURL := parseAddress(secret); !isURL {
			secrets = append(secrets, secret)
		}
	}
	address, isURL := parseAddress(value)
	switch _, token, isBearer := strings.Cut(value, "Bearer "); {
	case isURL && address.User != nil:
		password, hasPassword := address.User.Password()
		if !hasPassword {
			password = address.User.Username() // with no password, the name is the token
		}
		secrets = append(secrets, password)
	case isURL:
	case isBearer:
		secrets = append(secrets, token)
	case isSecretName(name) && !isPath(value) && !strings.HasPrefix(value, "-"):
		secrets = append(secrets, value)
	}
	value = assignment.ReplaceAllStringFunc(value, func(pair string) string {
		key, text, _ := strings.Cut(pair, "=")
		if (isSecretName(key) && !isPath(text)) || (isURL && isOpaque(text)) {
			return key + "="
		}
		return pair
	})
	return redact.New(secrets).Text(value)
}

func parseAddress(text string) (*url.URL, bool) {
	address, err := url.Parse(text)
	return address, err == nil && address.Host != ""
}

// isPath tells the file that holds a credential from a credential in Base64, which can start with a slash too.
func isPath(value string) bool {
	return filepath.Ext(value) != "" && strings.ContainsAny(value, `/\`)
}
