// Package redirect says where an OAuth authorization code may be sent. It judges spellings alone, and knows no client.
package redirect

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/loopback"
)

const maxLength = 512

// Check says why a URI cannot be a redirect URI. It takes https, http on loopback, and an application's own scheme.
func Check(uri string) error {
	// A browser and this parser could find different hosts in a URI that has one of these characters.
	unclear := func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }
	u, err := url.Parse(uri)
	switch {
	case len(uri) > maxLength:
		return errors.New("is longer than 512 characters")
	case err != nil || u.Scheme == "" || u.Opaque != "" || strings.ContainsFunc(uri, unclear):
		return errors.New("must be an absolute URI in ASCII, such as http://127.0.0.1/callback")
	case u.User != nil || strings.Contains(uri, "#"):
		return errors.New("must have no user name and no fragment")
	case strings.ContainsAny(u.Host, "*%") || (u.Scheme == "https" && u.Hostname() == ""):
		return errors.New("must name one host")
	case u.Scheme == "http" && !IsLoopback(u):
		return errors.New("must be https, unless it is on loopback")
	case slices.Contains([]string{"javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "ftp", "ws", "wss"}, u.Scheme):
		return errors.New("has a scheme that no client can receive a code at")
	case slices.Contains(strings.Split(u.Path, "/"), ".."):
		return errors.New("must have no .. in its path")
	}
	return nil
}

// IsLoopback reports whether a URI is that of a program which listens on the user's own machine.
func IsLoopback(u *url.URL) bool { return u.Scheme == "http" && loopback.IsHost(u.Hostname()) }

// Matches reports whether a URI is the registered one. On loopback the port may differ (RFC 8252, section 7.3).
func Matches(registered, uri string) bool {
	return Check(uri) == nil && withoutLoopbackPort(registered) == withoutLoopbackPort(uri)
}

func withoutLoopbackPort(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || !IsLoopback(u) {
		return uri
	}
	return strings.Replace(uri, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
}

// CheckPattern says why a pattern is not valid. A pattern is a redirect URI, which may end in /* for any path below it.
func CheckPattern(pattern string) error {
	stem := pattern
	if strings.HasSuffix(pattern, "/*") && !strings.HasSuffix(pattern, "//*") {
		stem = strings.TrimSuffix(pattern, "*")
	}
	if strings.Contains(stem, "*") {
		return errors.New("may have * only at the end of its path, as in https://app.example.com/*")
	}
	return Check(stem)
}

// Allowed reports whether a URI is valid and fits one of the patterns. With no patterns, every valid URI is allowed.
func Allowed(patterns []string, uri string) bool {
	fits := func(pattern string) bool {
		if stem, wild := strings.CutSuffix(pattern, "*"); wild {
			return strings.HasPrefix(withoutLoopbackPort(uri), withoutLoopbackPort(stem))
		}
		return Matches(pattern, uri)
	}
	return Check(uri) == nil && (len(patterns) == 0 || slices.ContainsFunc(patterns, fits))
}
