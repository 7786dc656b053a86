package console

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
)

// consolePath starts the path of every page of the console.
const consolePath = "/console/"

// browserRequest is one request from a browser, whose user may not be signed in.
type browserRequest struct {
	w        http.ResponseWriter
	r        *http.Request
	snapshot *snapshot.Snapshot
}

func (o *Options) newRequest(w http.ResponseWriter, r *http.Request) browserRequest {
	return browserRequest{w, r, o.Snapshots.Current()}
}

func (b browserRequest) baseURL() string { return b.snapshot.BaseURL(b.r.Host) }

// basePath is the path that public_url has, if any.
func (b browserRequest) basePath() string {
	u, _ := url.Parse(b.snapshot.Config.PublicURL) // Load has checked it
	return u.EscapedPath()
}

// showMessage shows a page that has no navigation.
func (b browserRequest) showMessage(status int, title string, m message) {
	m.Text = strings.TrimSpace(m.Text)
	render(b.w, status, "message", frame{Title: title, Base: b.basePath()}, m)
}

func (b browserRequest) showFailure(status int, why string) {
	b.showMessage(status, "Not connected", message{Text: why})
}

// goTo sends the browser to a page of the console. It never leads elsewhere, whatever page holds.
func (b browserRequest) goTo(page string) {
	if !isPageName(page) {
		page = ""
	}
	b.w.Header().Set("Cache-Control", "no-store")
	http.Redirect(b.w, b.r, b.basePath()+consolePath+page, http.StatusSeeOther)
}

func isPageName(page string) bool {
	return strings.Trim(page, "abcdefghijklmnopqrstuvwxyz0123456789/") == ""
}

// goToProvider sends the browser to a provider's address, or shows why that could not be made.
func (b browserRequest) goToProvider(address string, err error) {
	if err != nil {
		b.showFailure(http.StatusBadGateway, "The login cannot be started: "+err.Error()+".")
		return
	}
	b.w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(b.w, b.r, address, http.StatusSeeOther)
}

// pageRequest is a request from someone who is signed in.
type pageRequest struct {
	browserRequest
	actor admin.Actor
	frame frame
}

type pageRequestKey struct{}

// pageRequestOf returns what requireSession has put in a request's context.
func pageRequestOf(r *http.Request) *pageRequest {
	return r.Context().Value(pageRequestKey{}).(*pageRequest)
}

// handle adapts a page's handler, for a route behind requireSession.
func handle(handler func(*pageRequest)) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { handler(pageRequestOf(r)) }
}

func (p *pageRequest) show(name, title string, data any) {
	p.frame.Title = title
	render(p.w, http.StatusOK, name, p.frame, data)
}

// withWayBack returns a message that leads back to the inbox.
func (p *pageRequest) withWayBack(text string) message {
	return message{Text: text, Next: p.frame.Base + consolePath, NextLabel: "Back to the approvals"}
}

func (p *pageRequest) refuse(status int, why string) {
	p.frame.Title = http.StatusText(status)
	render(p.w, status, "message", p.frame, p.withWayBack(capitalise(why)+"."))
}

// fail shows an operation's error.
func (p *pageRequest) fail(err error) { p.refuse(web.StatusOf(err), err.Error()) }

func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
