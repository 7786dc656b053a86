package gateway

import (
	"crypto/rand"
	_ "embed"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
)

// This file is what a person's browser sees while connecting an account.

const (
	signInPurpose = "sign-in-state/1"
	// browserCookie holds a secret that ties a flow to the browser that began it. It signs nobody in.
	browserCookie = "mcp_gateway_browser"
	maxForm       = 16 << 10
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// page is a message, and a way to sign in if Link is set.
type page struct {
	Title, Text string
	Link        string
	// Key asks for an API key. Without it the form only goes on.
	Key   bool
	Nonce string
}

func (p page) show(w http.ResponseWriter, status int) {
	p.Nonce = rand.Text()
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'nonce-"+p.Nonce+"'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = pageTemplate.Execute(w, p) // a client that has gone cannot be told
}

func showFailure(w http.ResponseWriter, status int, why string) {
	page{Title: "Not connected", Text: why}.show(w, status)
}

func (g *Gateway) oauthRoutes(router chi.Router) {
	router.Get("/connect", g.serveConnect)
	router.Post("/connect", g.serveConnect)
	router.Get("/callback", g.serveCallback)
	router.Get("/clients/{name}", g.serveClientDocument)
}

func browserOf(r *http.Request) string {
	if cookie, err := r.Cookie(browserCookie); err == nil {
		return cookie.Value
	}
	return ""
}

// markBrowser returns the browser's secret, and gives it one if it has none.
func (s *snapshot) markBrowser(w http.ResponseWriter, r *http.Request) string {
	secret := browserOf(r)
	if len(secret) != len(rand.Text()) {
		secret = rand.Text()
	}
	secure := strings.HasPrefix(baseURL(s.cfg, r.Host), "https:")
	http.SetCookie(w, &http.Cookie{Name: browserCookie, Value: secret, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode})
	return secret
}

// serveConnect signs the person in, in the way that the link's user did.
func (g *Gateway) serveConnect(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	s, link := g.current.Load(), r.FormValue("link")
	a, u := s.openAccount(link, linkPurpose)
	if u == nil {
		showFailure(w, http.StatusBadRequest, "This link is not valid, or has expired. Ask your assistant for a new one.")
		return
	}
	form := page{Title: "Connect " + a.Server, Link: link}
	switch source := identity.SourceOf(a.User); {
	case source == identity.Anonymous && !s.cfg.Auth.Enabled() && r.Method == http.MethodPost:
		s.sendToUpstream(w, r, link, identity.New(source, identity.Anonymous))
	case source == identity.Anonymous && !s.cfg.Auth.Enabled():
		form.Text = "You will be asked to approve the gateway at " + a.Server + "."
		form.show(w, http.StatusOK)
	case source == s.cfg.Auth.ConsoleLogin.Issuer:
		verifier := rand.Text() + rand.Text()
		state := s.sealer.Seal([]byte(verifier+" "+link), time.Now().Add(linkLifetime), signInPurpose, s.markBrowser(w, r))
		address, err := s.auth.SignInURL(r.Context(), baseURL(s.cfg, r.Host)+callbackPath, state, verifier)
		redirect(w, r, address, err)
	case source != identity.APIKey && source != identity.Admin:
		showFailure(w, http.StatusConflict, "This gateway cannot sign you in from a browser. Its operator must set auth.console_login for your provider.")
	case r.Method == http.MethodGet:
		form.Key, form.Text = true, "First, show that this link is yours: enter the API key that your assistant uses for this gateway."
		form.show(w, http.StatusOK)
	default:
		caller, err := s.auth.Identify(r.Context(), http.Header{"Authorization": {"Bearer " + r.PostFormValue("key")}}, "")
		if err != nil {
			form.Key, form.Text = true, "That key is not valid. Try again."
			form.show(w, http.StatusUnauthorized)
			return
		}
		s.sendToUpstream(w, r, link, caller)
	}
}

func redirect(w http.ResponseWriter, r *http.Request, address string, err error) {
	if err != nil {
		showFailure(w, http.StatusBadGateway, "The login cannot be started: "+err.Error()+".")
		return
	}
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r, address, http.StatusSeeOther)
}

// sendToUpstream begins the login, if the person who signed in is the one that the link was made for.
func (s *snapshot) sendToUpstream(w http.ResponseWriter, r *http.Request, link string, caller *identity.Caller) {
	a, u := s.openAccount(link, linkPurpose)
	if u == nil || a.User != caller.ID() {
		showFailure(w, http.StatusForbidden, "You are signed in as "+caller.Name+", and this link was made for someone else or has expired. "+
			"If someone sent it to you, do not go on: they would get the use of your account.")
		return
	}
	address, err := s.beginLogin(r, a, s.markBrowser(w, r))
	redirect(w, r, address, err)
}

// serveCallback is where both a sign-in and an upstream's login come back to.
func (g *Gateway) serveCallback(w http.ResponseWriter, r *http.Request) {
	s, query := g.current.Load(), r.URL.Query()
	if payload, _, err := s.sealer.Open(query.Get("state"), signInPurpose, browserOf(r)); err == nil {
		verifier, link, _ := strings.Cut(string(payload), " ")
		caller, err := s.auth.FinishSignIn(r.Context(), baseURL(s.cfg, r.Host)+callbackPath, verifier, query)
		if err != nil {
			showFailure(w, http.StatusForbidden, "You could not be signed in: "+err.Error()+".")
			return
		}
		s.sendToUpstream(w, r, link, caller)
		return
	}
	name, err := g.finishLogin(r.Context(), query, browserOf(r))
	if err != nil {
		showFailure(w, http.StatusBadRequest, "The login did not finish: "+err.Error()+".")
		return
	}
	page{Title: "Connected", Text: name + " is connected. You can close this page."}.show(w, http.StatusOK)
}

// serveClientDocument serves the client ID metadata document that stands for the gateway at one upstream.
func (g *Gateway) serveClientDocument(w http.ResponseWriter, r *http.Request) {
	s, name := g.current.Load(), pathValue(r, "name")
	if s.clientDocumentURL(name) == "" || !s.upstreams[name].takesLogins() {
		writeJSON(w, http.StatusNotFound, api.Error{Error: "there is no such client"})
		return
	}
	client := s.upstreams[name].credentials.OAuth
	document := client.Metadata(client.Redirect(s.cfg.PublicURL + callbackPath))
	document.ClientID = s.clientDocumentURL(name)
	writeJSON(w, http.StatusOK, document)
}
