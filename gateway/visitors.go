package gateway

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/console"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file signs people in to the console.

const (
	// visitPurpose is the format of what is stored: sealed JSON, bound to its own key.
	visitPurpose        = "console/1"
	consoleLinkLifetime = 5 * time.Minute
	// Each link and each visit is stored until it expires.
	linksPerMinute = 20
	// A key is checked on every request. An issuer's word on a person's groups is not, so it lasts less.
	keyVisit, issuerVisit = 12 * time.Hour, time.Hour
)

// visit is a console session, or the one-time link that leads to one.
type visit struct {
	Caller  auth.Memento `json:"caller"`
	Present bool         `json:"present,omitempty"`
	Expiry  time.Time    `json:"expiry"`
}

// visitor is a person at the console, during one request.
type visitor struct {
	person
	*snapshot
	w     http.ResponseWriter
	r     *http.Request
	frame console.Frame
}

// digestOfSecret lets a secret be looked up or shown without giving it away.
func digestOfSecret(use, secret string) string {
	sum := sha256.Sum256([]byte(use + " " + secret))
	return hex.EncodeToString(sum[:])
}

// keepVisit returns the secret that opens it, for that use.
func (g *Gateway) keepVisit(use string, v visit, expiry time.Time) (string, error) {
	secret := rand.Text()
	key := digestOfSecret(use, secret)
	return secret, g.store.Put(store.Console, key, []byte(g.current.Load().sealer.Seal(wire.Encode(v), expiry, visitPurpose, key)), expiry)
}

// openVisit returns no caller if the secret opens nothing, or their credential is gone. A link opens once.
func (g *Gateway) openVisit(use, secret string) (v visit, _ *identity.Caller, _ error) {
	s, key := g.current.Load(), digestOfSecret(use, secret)
	stored, err := g.store.Get(store.Console, key)
	valid := stored != nil
	if valid && use == "link" {
		valid, err = g.store.Swap(store.Console, key, stored, nil, time.Time{})
	}
	if plain, _, _ := s.sealer.Open(string(stored), visitPurpose, key); !valid || json.Unmarshal(plain, &v) != nil {
		return v, nil, err
	}
	return v, s.auth.Recall(v.Caller), nil
}

func visitOf(caller *identity.Caller, present bool) visit {
	v := visit{auth.MementoOf(caller), present, time.Now().Add(keyVisit)}
	if !caller.Expiry.IsZero() {
		if v.Expiry = time.Now().Add(issuerVisit); !present && caller.Expiry.Before(v.Expiry) {
			v.Expiry = caller.Expiry
		}
	}
	return v
}

func (g *Gateway) makeConsoleLink(w http.ResponseWriter, r *http.Request, p person) {
	if wait := g.links.Take("console", p.ID(), linksPerMinute); wait > 0 {
		writeResult(w, nil, fmt.Errorf("a caller gets %d console links a minute; try again in %s", linksPerMinute, fault.Seconds(wait)), http.StatusTooManyRequests)
		return
	}
	secret, err := g.keepVisit("link", visitOf(p.Caller, false), time.Now().Add(consoleLinkLifetime))
	writeResult(w, api.Link{URL: baseURL(g.current.Load().cfg, r.Host) + "/console/sign-in?link=" + secret}, err, http.StatusServiceUnavailable)
}

// basePath is the path that public_url has, if any.
func (s *snapshot) basePath() string {
	u, _ := url.Parse(s.cfg.PublicURL) // Load has checked it
	return u.EscapedPath()
}

// visitCookie has the port in its name, because browsers share cookies among a host's ports.
func (s *snapshot) visitCookie(r *http.Request) *http.Cookie {
	own, _ := url.Parse(baseURL(s.cfg, r.Host))
	cookie := &http.Cookie{Name: "mcp_gateway_console", Path: s.basePath() + "/console", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if own != nil {
		cookie.Name, cookie.Secure = cookie.Name+own.Port(), own.Scheme == "https"
	}
	if sent, err := r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}

// signIn takes a one-time link, or else sends the browser to auth.console_login.
func (g *Gateway) signIn(w http.ResponseWriter, r *http.Request) {
	s, query := g.current.Load(), r.URL.Query()
	if !query.Has("link") {
		s.sendToIssuer(w, r, consoleTarget+query.Get("next"))
		return
	}
	v, caller, err := g.openVisit("link", query.Get("link"))
	if caller == nil {
		s.showSignIn(w, r, "That link has been used, or has expired.", err)
		return
	}
	g.beginVisit(w, r, v, caller, "")
}

// consoleTarget marks a sign-in that goes on to a page of the console, and not to a connect link.
const consoleTarget = "/console/"

func (g *Gateway) beginVisit(w http.ResponseWriter, r *http.Request, v visit, caller *identity.Caller, next string) {
	s := g.current.Load()
	cookie := s.visitCookie(r)
	var err error
	if cookie.Value, err = g.keepVisit("session", v, v.Expiry); err != nil {
		s.showSignIn(w, r, "", err)
		return
	}
	g.auditLogin(caller.ID(), "", "logged_in", "console")
	http.SetCookie(w, cookie)
	s.seeOther(w, r, next)
}

// seeOther sends the browser to a page of the console, whatever page says.
func (s *snapshot) seeOther(w http.ResponseWriter, r *http.Request, page string) {
	if strings.Trim(page, "abcdefghijklmnopqrstuvwxyz0123456789/") != "" {
		page = ""
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Redirect(w, r, s.basePath()+consoleTarget+page, http.StatusSeeOther)
}

func (s *snapshot) showSignIn(w http.ResponseWriter, r *http.Request, why string, err error) {
	if err != nil {
		s.showMessage(w, http.StatusServiceUnavailable, "Not available", console.Message{Text: "The gateway cannot reach its store. Try again in a moment."})
		return
	}
	message := console.Message{Text: why + " This command prints a link that signs you in. Away from the gateway's machine, add --url and --token.", Command: "gateway console"}
	if s.cfg.Auth.ConsoleLogin.Issuer != "" {
		next := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/console"), "/")
		if r.Method != http.MethodGet || next == "sign-in" {
			next = ""
		}
		message = console.Message{Text: why + " Use the account that your assistant uses.", NextLabel: "Sign in", Next: s.basePath() + "/console/sign-in?next=" + url.QueryEscape(next)}
	}
	s.showMessage(w, http.StatusUnauthorized, "Sign in", message)
}

// forVisitors serves those who are signed in. The console is never anonymous.
func (g *Gateway) forVisitors(adminsOnly bool, next func(*visitor)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := g.current.Load()
		secret := s.visitCookie(r).Value
		kept, caller, err := g.openVisit("session", secret)
		if caller == nil {
			s.showSignIn(w, r, "", err)
			return
		}
		v := &visitor{person{caller, "console", kept.Present}, s, w, r,
			console.Frame{Base: s.basePath(), User: caller.Name, Admin: s.auth.IsAdmin(caller), CSRF: digestOfSecret("csrf", secret)}}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		switch {
		case r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(r.PostFormValue("csrf")), []byte(v.frame.CSRF)) != 1:
			v.refuse(http.StatusForbidden, "that form is not from this sign-in; reload its page")
		case adminsOnly && !v.frame.Admin:
			g.auditRefusal(caller, r)
			v.refuse(http.StatusForbidden, "this page is for admins")
		default:
			next(v)
		}
	}
}

func (g *Gateway) signOut(v *visitor) {
	cookie := v.visitCookie(v.r)
	if err := g.store.Put(store.Console, digestOfSecret("session", cookie.Value), nil, time.Time{}); err != nil {
		v.refuse(http.StatusServiceUnavailable, "the gateway cannot reach its store")
		return
	}
	g.auditLogin(v.ID(), "", "logged_out", "console")
	cookie.Value, cookie.MaxAge = "", -1
	http.SetCookie(v.w, cookie)
	v.goTo("")
}

func (v *visitor) show(name, title string, data any) {
	v.frame.Title = title
	console.Render(v.w, http.StatusOK, name, v.frame, data)
}

func (v *visitor) goTo(page string) { v.seeOther(v.w, v.r, page) }

func (v *visitor) refuse(status int, why string) {
	v.frame.Title = http.StatusText(status)
	console.Render(v.w, status, "message", v.frame, console.Message{Text: strings.ToUpper(why[:1]) + why[1:] + ".", Next: v.frame.Base + consoleTarget, NextLabel: "Back to the approvals"})
}
