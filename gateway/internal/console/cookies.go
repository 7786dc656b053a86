package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
)

// browserCookie holds a secret that ties a flow to the browser that began it. It signs nobody in.
const browserCookie = "mcp_gateway_browser"

// browserSecret is "" if the browser has none.
func (b browserRequest) browserSecret() string {
	if cookie, err := b.r.Cookie(browserCookie); err == nil {
		return cookie.Value
	}
	return ""
}

// ensureBrowserSecret returns the browser's secret, and gives it one if it has none.
func (b browserRequest) ensureBrowserSecret() string {
	secret := b.browserSecret()
	if len(secret) != len(rand.Text()) {
		secret = rand.Text()
	}
	http.SetCookie(b.w, &http.Cookie{
		Name:     browserCookie,
		Value:    secret,
		Path:     "/",
		HttpOnly: true,
		Secure:   strings.HasPrefix(b.baseURL(), "https:"),
		SameSite: http.SameSiteLaxMode,
	})
	return secret
}

// sessionCookie has the value that the browser sent, if any. Its name has
// the port in it, because browsers share cookies among a host's ports.
func (b browserRequest) sessionCookie() *http.Cookie {
	cookie := &http.Cookie{
		Name:     "mcp_gateway_console",
		Path:     b.basePath() + "/console",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}
	if own, err := url.Parse(b.baseURL()); err == nil {
		cookie.Name += own.Port()
		cookie.Secure = own.Scheme == "https"
	}
	if sent, err := b.r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}
