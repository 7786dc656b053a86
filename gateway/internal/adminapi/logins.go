package adminapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/accounts"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

// account returns the account that a request is about, if it is the caller's to manage and
// passes the test. Otherwise it refuses the request and returns false.
func (a *API) account(w http.ResponseWriter, r *http.Request, test func(accounts.Account) bool) (accounts.Account, bool) {
	name := web.PathValue(r, "name")
	account, allowed := accounts.Of(a.Snapshots.Current().Generation, actorOf(r).Caller, name)
	switch {
	case !allowed:
		web.WriteError(w, http.StatusForbidden, adminsOnly)
	case !test(account):
		web.WriteError(w, http.StatusNotFound,
			"there is no running server named "+name+" that takes logins; that needs auth: oauth with the default grant")
	default:
		return account, true
	}
	return accounts.Account{}, false
}

func (a *API) showLogin(w http.ResponseWriter, r *http.Request) {
	if account, ok := a.account(w, r, accounts.Account.TakesLogins); ok {
		web.WriteJSON(w, http.StatusOK, api.Login{LoggedInAt: account.LoggedInAt(), Warning: account.Warning()})
	}
}

func (a *API) logIn(w http.ResponseWriter, r *http.Request) {
	account, ok := a.account(w, r, accounts.Account.TakesLogins)
	var login api.Login
	if !ok || !readBody(w, r, &login) {
		return
	}
	gen := a.Snapshots.Current().Generation
	var err error
	switch {
	case login.Redirect != "":
		_, err = a.Accounts.FinishLogin(r.Context(), queryOf(login.Redirect), "")
		login = api.Login{Warning: account.Warning()}
	case account.User != "":
		login.URL = accounts.LinkURL(gen, r.Host, account, actorOf(r).Caller)
	default:
		login.RedirectURI = account.RedirectURI(gen.BaseURL(r.Host))
		login.URL, err = a.Accounts.BeginLogin(r.Context(), account, r.Host, "")
	}
	if err != nil {
		web.WriteError(w, http.StatusBadRequest, "cannot log in to "+account.Server.Name+": "+err.Error())
		return
	}
	login.LoggedInAt = account.LoggedInAt()
	web.WriteJSON(w, http.StatusOK, login)
}

// queryOf reads an address that a person has pasted. What cannot be read is missing, and the login is refused for that.
func queryOf(address string) url.Values {
	_, text, _ := strings.Cut(strings.TrimSpace(address), "?")
	text, _, _ = strings.Cut(text, "#")
	query, _ := url.ParseQuery(text)
	return query
}

func (a *API) logOut(w http.ResponseWriter, r *http.Request) {
	account, ok := a.account(w, r, accounts.Account.UsesOAuth)
	if !ok {
		return
	}
	warning, err := a.Accounts.Logout(r.Context(), account)
	if err != nil {
		web.WriteError(w, http.StatusInternalServerError, err.Error())
		return
	}
	web.WriteJSON(w, http.StatusOK, api.Login{Warning: warning})
}

func (a *API) makeConsoleLink(w http.ResponseWriter, r *http.Request) {
	link, err := a.ConsoleLink(actorOf(r).Caller, r.Host)
	writeResult(w, api.Link{URL: link}, err)
}
