// Package console renders the pages that people see. It is given what to show,
// and knows nothing of who may see it.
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
		"span": span, "since": time.Since, "until": time.Until, "tone": tone, "lines": strings.Lines, "hasPrefix": strings.HasPrefix,
		"words": func(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") },
	}
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/*.html")
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", name))
	}
	return all
})

// Frame is what surrounds every page.
type Frame struct {
	Title string
	// Base is the path that the gateway is served under, if any.
	Base string
	// User is "" if nobody is signed in.
	User  string
	Admin bool
	// CSRF goes with every form.
	CSRF string
}

type page struct {
	Frame
	Name string
	Data any
}

// Render writes the page of that name, whose data is the type of the same name.
func Render(w http.ResponseWriter, status int, name string, frame Frame, data any) {
	var body bytes.Buffer
	if err := templates()[name].Execute(&body, page{frame, name, data}); err != nil {
		http.Error(w, "the page cannot be shown: "+err.Error(), http.StatusInternalServerError)
		return
	}
	policy := "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
	// Browsers hold a form's redirects to form-action too, and this one's lead to a provider.
	if message, ok := data.(Message); !ok || message.Link == "" {
		policy += "; form-action 'self'"
	}
	header := w.Header()
	for name, value := range map[string]string{
		"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy, "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff",
		"Referrer-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "no-store",
	} {
		header.Set(name, value)
	}
	w.WriteHeader(status)
	_, _ = w.Write(body.Bytes()) // a client that has gone cannot be told
}

// Static serves the style sheet, the script and the icon.
func Static(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, files, "static/"+path.Base(r.URL.Path))
}

func span(d time.Duration) string {
	switch d = max(d, 0); {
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
	case "ok", "connected", "approved", "running", "accepted", "logged_in", "runs", "closed":
		return "good"
	case "pending", "approval_pending", "connecting", "degraded", "login_required", "approval", "approval_by_rule", "half-open", "tool_error":
		return "warn"
	case "dormant", "disabled", "cancelled", "input_required", "first_seen", "logged_out":
		return "plain"
	}
	return "bad"
}
