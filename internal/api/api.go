// Package api holds the bodies of /api/v1, which the gateway writes and its commands read.
package api

import (
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// Error is the body of every response that is not a success.
type Error struct {
	Error string `json:"error"`
}

// Status is the body of GET servers.
type Status struct {
	Version string   `json:"version"`
	Ready   bool     `json:"ready"`
	Config  Config   `json:"config"`
	Servers []Server `json:"servers"`
}

// Config says which config is running.
type Config struct {
	LoadedAt time.Time `json:"loaded_at"`
	// Error is why the file as it now stands was refused.
	Error    string    `json:"error,omitempty"`
	ErrorAt  time.Time `json:"error_at,omitzero"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Server is one upstream.
type Server struct {
	Name string `json:"name"`
	relay.Health
	Tools     int `json:"tools"`
	Prompts   int `json:"prompts"`
	Resources int `json:"resources"`
	// Users counts the users of an upstream with catalog: user, by the state of their own connections.
	Users map[relay.State]int `json:"users,omitzero"`
	// Reports say what was withheld, repaired, renamed or cut from its lists.
	Reports []string `json:"reports,omitempty"`
}

// Login is the body of a server's login route, in both directions.
type Login struct {
	// URL is where a person approves the login, which ends at RedirectURI.
	URL         string `json:"url,omitempty"`
	RedirectURI string `json:"redirect_uri,omitempty"`
	// Redirect, in a request, is the address that the browser ended at. It finishes the login.
	Redirect string `json:"redirect,omitempty"`
	// LoggedInAt is absent if there is no login.
	LoggedInAt time.Time `json:"logged_in_at,omitzero"`
}
