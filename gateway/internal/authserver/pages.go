package authserver

import (
	"bytes"
	"crypto/rand"
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/redirect"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"line": visible.Line}).Parse(pageSource))
})

// page is the consent page if it has a Request, and otherwise says what went wrong.
type page struct {
	// Base is the path that the gateway is served under, if any.
	Base    string
	Problem string
	// Back is a checked redirect URI that tells the client of the Problem, and Destination is where that or the code goes.
	Back        template.URL
	Destination destination

	Request       string
	Authorization authorization
	Resource      string
	// Provider is the host that the person signs in at, or "" if they give their API key.
	Provider string
}

// destination is a redirect URI as a person should judge it.
type destination struct {
	Name string
	// Local is set if a program on the person's own computer gets the code.
	Local bool
}

func destinationOf(uri string) destination {
	u, _ := url.Parse(uri) // redirect.Check has passed it
	if u.Scheme == "https" || redirect.IsLoopback(u) {
		return destination{Name: u.Host, Local: redirect.IsLoopback(u)}
	}
	return destination{Name: u.Scheme + "://" + u.Host, Local: true}
}

func (s *Server) showConsent(q request, a authorization, problem string) {
	p := page{
		Problem:       problem,
		Destination:   destinationOf(a.RedirectURI),
		Request:       q.sealForBrowser(consentPurpose, a),
		Authorization: a,
		Resource:      strings.TrimSuffix(q.baseURL()+"/mcp/"+a.View, "/"),
	}
	if provider := q.gen.Config.Auth.ConsoleLogin.Issuer; provider != "" {
		_, rest, _ := strings.Cut(provider, "://")
		p.Provider, _, _ = strings.Cut(rest, "/")
	}
	status := http.StatusOK
	if problem != "" {
		status = http.StatusUnauthorized
	}
	q.render(status, p)
}

// showFailure shows why a sign-in failed, since few clients would, and offers the way back to the client.
func (s *Server) showFailure(q request, a authorization, err error) {
	e := s.asOAuthError(err)
	s.showError(q, e, q.errorURL(a, e))
}

func (s *Server) showError(q request, err error, back string) {
	e := s.asOAuthError(err)
	p := page{Problem: strings.ToUpper(e.Description[:1]) + e.Description[1:] + "."}
	if back != "" {
		p.Back = template.URL(back)
		p.Destination = destinationOf(back)
	}
	status := e.status
	if status == http.StatusUnauthorized {
		status = http.StatusBadRequest // a browser has no client secret to offer
	}
	q.render(status, p)
}

func (q request) render(status int, p page) {
	public, _ := url.Parse(q.gen.Config.PublicURL) // Load has checked it
	p.Base = public.EscapedPath()
	var body bytes.Buffer
	if err := pageTemplate().Execute(&body, p); err != nil {
		http.Error(q.w, "the page cannot be shown: "+err.Error(), http.StatusInternalServerError)
		return
	}
	// There is no form-action, which browsers also apply to each redirect on the way to the provider and the client.
	// There is no Cross-Origin-Opener-Policy, which would cut a web client off from its pop-up.
	header := q.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	q.w.WriteHeader(status)
	_, _ = q.w.Write(body.Bytes()) // a client that has gone cannot be told
}

func (q request) goTo(address string) {
	header := q.w.Header()
	header.Set("Location", address)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	q.w.WriteHeader(http.StatusSeeOther)
}

// browserCookie holds a secret that ties a sign-in to the browser that consented. It has the value that was sent, if any.
func (q request) browserCookie() *http.Cookie {
	cookie := &http.Cookie{Name: "mcp_gateway_consent", Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(q.baseURL(), "https:") {
		cookie.Name = "__Host-" + cookie.Name // which a sibling domain cannot set
		cookie.Secure = true
	}
	if sent, err := q.r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}

func (q request) ensureBrowserSecret() string {
	cookie := q.browserCookie()
	if len(cookie.Value) != len(rand.Text()) {
		cookie.Value = rand.Text()
	}
	http.SetCookie(q.w, cookie)
	return cookie.Value
}
