package console

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

//go:embed pages static
var files embed.FS

var templates = sync.OnceValue(func() map[string]*template.Template {
	functions := template.FuncMap{
		"line": visible.Line, "text": visible.Text, "json": visible.JSON,
		"span": span, "since": time.Since, "until": time.Until,
		"tone": tone, "lines": strings.Lines, "hasPrefix": strings.HasPrefix, "isPath": isAbsolutePath,
		"words": func(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") },
	}
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/*.html")
	for _, name := range names {
		layout := template.New("layout.html").Funcs(functions)
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(layout.ParseFS(files, "pages/layout.html", name))
	}
	return all
})

// frame is what surrounds every page.
type frame struct {
	Title string
	// Base is the path that the gateway is served under, if any.
	Base string
	// User is "" if nobody is signed in.
	User  string
	Admin bool
	// HasKeys is set if the person may use the page of keys.
	HasKeys bool
	// CSRF goes with every form.
	CSRF string
}

// message is a page that says one thing.
type message struct {
	Text string
	// Command is one to run, if any.
	Command string
	// Next is where to go on to, under the label NextLabel.
	Next, NextLabel string
	// Link is set for the form that connects an account, and Key if that form asks for an API key.
	Link string
	Key  bool
}

// page is what a template is given.
type page struct {
	frame
	Name string
	Data any
}

// render writes the page of that name.
func render(w http.ResponseWriter, status int, name string, around frame, data any) {
	var body bytes.Buffer
	if err := templates()[name].Execute(&body, page{around, name, data}); err != nil {
		http.Error(w, "the page cannot be shown: "+err.Error(), http.StatusInternalServerError)
		return
	}
	policy := "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
	// Browsers hold a form's redirects to form-action too, and this one's lead to a provider.
	if m, ok := data.(message); !ok || m.Link == "" {
		policy += "; form-action 'self'"
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body.Bytes()) // a client that has gone cannot be told
}

// serveStatic serves the style sheet, the script and the icon.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, files, "static/"+path.Base(r.URL.Path))
}

func span(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

// tone picks the colour of a state or an outcome. The word always stands beside it.
func tone(word any) string {
	switch fmt.Sprint(word) {
	case "ok", "connected", "approved", "running", "accepted", "created", "logged_in", "runs", "closed":
		return "good"
	case "pending", "approval_pending", "connecting", "degraded", "login_required", "approval", "approval_by_rule", "half-open", "tool_error":
		return "warn"
	case "dormant", "disabled", "cancelled", "input_required", "first_seen", "logged_out", "unused", "revoked":
		return "plain"
	}
	return "bad"
}
