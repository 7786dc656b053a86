// Package web holds the few HTTP helpers that the API and the console share. It knows no route.
package web

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// MaxBody bounds the body of an API request or a form.
const MaxBody = 16 << 10

// WriteJSON writes a response that must not be cached.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(wire.Encode(body), '\n')) // a client that has gone cannot be told
}

// WriteError writes the API's form of an error.
func WriteError(w http.ResponseWriter, status int, message string) {
	WriteJSON(w, status, api.Error{Error: message})
}

// StatusOf returns the HTTP status for an operation's error. An error of no known kind is the store's.
func StatusOf(err error) int {
	switch {
	case errors.Is(err, api.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, api.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, api.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, api.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, api.ErrTooMany):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

// PathValue returns a route's parameter, which chi leaves escaped if the path needed escaping.
func PathValue(r *http.Request, name string) string {
	value := chi.URLParam(r, name)
	if plain, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" {
		return plain
	}
	return value
}
