package gateway

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

// This file begins, finishes and ends logins at upstreams, for the pages and for the API.

const (
	loginPurpose = "login-state/1"
	callbackPath = "/oauth/callback"
	// settleWait is how long a finished login waits for its upstream, so that the very next call works.
	settleWait = 5 * time.Second
)

var errUnknownLogin = errors.New("this is not the answer to a login that is waiting; start the login again")

func (s *snapshot) clientDocumentURL(name string) string {
	if !strings.HasPrefix(s.cfg.PublicURL, "https://") {
		return ""
	}
	return s.cfg.PublicURL + "/oauth/clients/" + url.PathEscape(name)
}

// beginLogin returns where the person approves. browser binds the login to one browser, unless it is "".
func (s *snapshot) beginLogin(r *http.Request, a accountRef, browser string) (string, error) {
	u := s.upstreams[a.Server]
	return u.credentials.OAuth.Begin(r.Context(), auth.Login{
		User: a.User, State: a.sealed(s.sealer, loginPurpose, u.cfg.OAuth.Timeout), Browser: browser,
		Callback: baseURL(s.cfg, r.Host) + callbackPath, DocumentURL: s.clientDocumentURL(a.Server),
	})
}

// finishLogin takes the query of the provider's redirect, and returns the upstream's name.
func (g *Gateway) finishLogin(ctx context.Context, query url.Values, browser string) (string, error) {
	a, u := g.current.Load().openAccount(query.Get("state"), loginPurpose)
	if u == nil {
		return "", errUnknownLogin
	}
	if err := u.credentials.OAuth.Finish(ctx, a.User, browser, query); err != nil {
		g.log.Warn("login failed", "server", a.Server, "cause", err)
		g.auditLogin(a.User, a.Server, "failed", "")
		return "", err
	}
	g.log.Info("logged in", "server", a.Server, "shared", a.User == "")

	g.auditLogin(a.User, a.Server, "logged_in", "")
	g.takeUpLogin(ctx, a, u)
	g.tellReplicas(news{Login: &a})
	return a.Server, nil
}

// takeUpLogin reconnects with a new login.
func (g *Gateway) takeUpLogin(ctx context.Context, a accountRef, u *server) {
	ctx, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	for _, instance := range g.usersOf(a, u) {
		began := time.Now()
		for instance.Reconnect(); task.Sleep(ctx, 2*rebuildPause); {
			if h := instance.Health(); (h.State == relay.Connected && h.Since.After(began) && time.Since(h.Since) > 2*rebuildPause) || h.LastErrorAt.After(began) {
				break
			}
		}
	}
}

// usersOf returns the running upstreams whose own connections use an account.
func (g *Gateway) usersOf(a accountRef, u *server) []*server {
	switch {
	case u.cfg.Catalog == "user" && a.User == "":
		return g.users.instances(a.Server)
	case u.cfg.Catalog == "user":
		return g.users.instances(a.Server, a.User)
	case a.User == "":
		return []*server{u}
	}
	return nil
}

// accountOf returns the login that a caller may manage: their own if the upstream
// has one for each user, and otherwise the shared one, for admins.
func (s *snapshot) accountOf(caller *identity.Caller, name string) (a accountRef, theirs bool) {
	switch u := s.upstreams[name]; {
	case u == nil || !u.cfg.OAuth.PerUser:
	case !s.cfg.Auth.Enabled():
		a.User = identity.New(identity.Anonymous, identity.Anonymous).ID()
	case caller.Source != identity.Admin || u.cfg.Catalog == "user":
		a.User = caller.ID()
	}
	a.Server = name
	return a, s.auth.IsAdmin(caller) || (a.User != "" && slices.ContainsFunc(s.accessesOf(caller), func(access *auth.Access) bool { return access.Reaches(name) }))
}

// forAccount finds the login that an API request is about.
func (g *Gateway) forAccount(next func(http.ResponseWriter, *http.Request, person, accountRef, *server)) http.HandlerFunc {
	return g.forCallers(func(w http.ResponseWriter, r *http.Request, p person) {
		s := g.current.Load()
		a, theirs := s.accountOf(p.Caller, pathValue(r, "name"))
		switch u := s.upstreams[a.Server]; {
		case !theirs:
			writeJSON(w, http.StatusForbidden, api.Error{Error: adminsOnly})
		case !u.takesLogins() && (!u.usesOAuth() || !strings.HasSuffix(r.URL.Path, "/logout")):
			writeJSON(w, http.StatusNotFound, api.Error{Error: "there is no running server named " + a.Server + " that takes logins; that needs auth: oauth with the default grant"})
		default:
			next(w, r, p, a, u)
		}
	})
}

// accessesOf returns what a caller may use, at each view. Those that are not theirs are nil.
func (s *snapshot) accessesOf(caller *identity.Caller) []*auth.Access {
	accesses := []*auth.Access{s.policy.For(caller, defaultView)}
	for view := range s.cfg.Views {
		accesses = append(accesses, s.policy.For(caller, view))
	}
	return accesses
}

func (*Gateway) showLogin(w http.ResponseWriter, _ *http.Request, _ person, a accountRef, u *server) {
	writeJSON(w, http.StatusOK, api.Login{LoggedInAt: u.credentials.OAuth.LoggedInAt(a.User)})
}

func (g *Gateway) logIn(w http.ResponseWriter, r *http.Request, p person, a accountRef, u *server) {
	var login api.Login
	if !readBody(w, r, &login) {
		return
	}
	s := g.current.Load()
	var err error
	switch {
	case login.Redirect != "":
		_, text, _ := strings.Cut(strings.TrimSpace(login.Redirect), "?")
		text, _, _ = strings.Cut(text, "#")
		query, _ := url.ParseQuery(text) // what cannot be read is missing, and is refused as that
		_, err = g.finishLogin(r.Context(), query, "")
		login = api.Login{}
	case a.User != "":
		login.URL = s.connectLink(r.Host, a, p.Caller)
	default:
		login.RedirectURI = u.credentials.OAuth.Redirect(baseURL(s.cfg, r.Host) + callbackPath)
		login.URL, err = s.beginLogin(r, a, "")
	}
	if err != nil {
		writeJSON(w, http.StatusBadRequest, api.Error{Error: "cannot log in to " + a.Server + ": " + err.Error()})
		return
	}
	login.LoggedInAt = u.credentials.OAuth.LoggedInAt(a.User)
	writeJSON(w, http.StatusOK, login)
}

func (g *Gateway) logOut(w http.ResponseWriter, _ *http.Request, _ person, a accountRef, u *server) {
	writeResult(w, api.Login{}, g.endLogin(a, u), http.StatusInternalServerError)
}

func (g *Gateway) endLogin(a accountRef, u *server) error {
	err := u.credentials.OAuth.Logout(a.User)
	if a.User != "" {
		err = errors.Join(err, u.Forget(a.User))
	}
	if source, _ := identity.Split(a.User); source == identity.Admin || source == identity.Anonymous {
		err = errors.Join(err, u.credentials.OAuth.Unbind())
	}
	err = errors.Join(err, g.dropLogin(a, u))
	g.tellReplicas(news{Logout: &a})
	if err == nil {
		g.log.Info("logged out", "server", a.Server, "shared", a.User == "")
		g.auditLogin(a.User, a.Server, "logged_out", "")
	}
	return err
}

// dropLogin ends the connections that used a login.
func (g *Gateway) dropLogin(a accountRef, u *server) (err error) {
	for _, instance := range g.usersOf(a, u) {
		if a.User == "" {
			instance.Reconnect()
			continue
		}
		// The lists were fetched as that account, and go with it.
		g.users.take(func(_ *user, s *server) bool { return s == instance })
		now, cancel := context.WithCancel(context.Background())
		cancel()
		instance.Close(now)
		err = errors.Join(err, instance.Forget(a.User))
		g.usersChanged.Raise()
	}
	return err
}
