package gateway

import (
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/console"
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

func (s *snapshot) showMessage(w http.ResponseWriter, status int, title string, message console.Message) {
	message.Text = strings.TrimSpace(message.Text)
	console.Render(w, status, "message", console.Frame{Title: title, Base: s.basePath()}, message)
}

func (s *snapshot) showFailure(w http.ResponseWriter, status int, why string) {
	s.showMessage(w, status, "Not connected", console.Message{Text: why})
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
		s.showFailure(w, http.StatusBadRequest, "This link is not valid, or has expired. Ask your assistant for a new one.")
		return
	}
	title, form := "Connect "+a.Server, console.Message{Link: link}
	switch source, _ := identity.Split(a.User); {
	case source == identity.Anonymous && !s.cfg.Auth.Enabled() && r.Method == http.MethodPost:
		s.sendToUpstream(w, r, link, identity.New(source, identity.Anonymous))
	case source == identity.Anonymous && !s.cfg.Auth.Enabled():
		form.Text = "You will be asked to approve the gateway at " + a.Server + "."
		s.showMessage(w, http.StatusOK, title, form)
	case source == s.cfg.Auth.ConsoleLogin.Issuer:
		s.sendToIssuer(w, r, link)
	case source != identity.APIKey && source != identity.Admin:
		s.showFailure(w, http.StatusConflict, "This gateway cannot sign you in from a browser. Its operator must set auth.console_login for your provider.")
	case r.Method == http.MethodGet:
		form.Key, form.Text = true, "First, show that this link is yours: enter the API key that your assistant uses for this gateway."
		s.showMessage(w, http.StatusOK, title, form)
	default:
		caller, err := s.auth.Identify(r.Context(), http.Header{"Authorization": {"Bearer " + r.PostFormValue("key")}}, "")
		if err != nil {
			g.auditStranger(r, err)
			form.Key, form.Text = true, "That key is not valid. Try again."
			s.showMessage(w, http.StatusUnauthorized, title, form)
			return
		}
		s.sendToUpstream(w, r, link, caller)
	}
}

func (s *snapshot) redirect(w http.ResponseWriter, r *http.Request, address string, err error) {
	if err != nil {
		s.showFailure(w, http.StatusBadGateway, "The login cannot be started: "+err.Error()+".")
		return
	}
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r, address, http.StatusSeeOther)
}

// sendToIssuer begins a sign-in at auth.console_login. link is what it goes on to: a connect link, or a page of the console.
func (s *snapshot) sendToIssuer(w http.ResponseWriter, r *http.Request, link string) {
	verifier := rand.Text() + rand.Text()
	state := s.sealer.Seal([]byte(verifier+" "+link), time.Now().Add(linkLifetime), signInPurpose, s.markBrowser(w, r))
	address, err := s.auth.SignInURL(r.Context(), baseURL(s.cfg, r.Host)+callbackPath, state, verifier)
	s.redirect(w, r, address, err)
}

// sendToUpstream begins the login, if the person who signed in is the one that the link was made for.
func (s *snapshot) sendToUpstream(w http.ResponseWriter, r *http.Request, link string, caller *identity.Caller) {
	a, u := s.openAccount(link, linkPurpose)
	if u == nil || (a.User != caller.ID() && (a.Person == nil || !a.Person.Is(caller.Person))) {
		why := "You are signed in as " + caller.Name + ", and this link was made for someone else or has expired. " +
			"If someone sent it to you, do not go on: they would get the use of your account."
		if a.Person != nil && a.Person.Doubt(caller.Person) != "" {
			why += " If it is yours, the gateway cannot tell: its operator must have the provider give both of your tokens one id, " +
				"through auth.console_login.scopes or auth.oidc[].subject_claim."
		}
		s.showFailure(w, http.StatusForbidden, why)
		return
	}
	a.Person = nil
	address, err := s.beginLogin(r, a, s.markBrowser(w, r))
	s.redirect(w, r, address, err)
}

// serveCallback is where both a sign-in and an upstream's login come back to.
func (g *Gateway) serveCallback(w http.ResponseWriter, r *http.Request) {
	s, query := g.current.Load(), r.URL.Query()
	if payload, _, err := s.sealer.Open(query.Get("state"), signInPurpose, browserOf(r)); err == nil {
		verifier, link, _ := strings.Cut(string(payload), " ")
		caller, err := s.auth.FinishSignIn(r.Context(), baseURL(s.cfg, r.Host)+callbackPath, verifier, query)
		if next, toConsole := strings.CutPrefix(link, consoleTarget); err != nil {
			g.auditStranger(r, err)
			s.showFailure(w, http.StatusForbidden, "You could not be signed in: "+err.Error()+".")
		} else if toConsole {
			g.beginVisit(w, r, visitOf(caller, true), caller, next)
		} else {
			s.sendToUpstream(w, r, link, caller)
		}
		return
	}
	name, err := g.finishLogin(r.Context(), query, browserOf(r))
	if err != nil {
		s.showFailure(w, http.StatusBadRequest, "The login did not finish: "+err.Error()+".")
		return
	}
	s.showMessage(w, http.StatusOK, "Connected", console.Message{Text: name + " is connected. You can close this page."})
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
