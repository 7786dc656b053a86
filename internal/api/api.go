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
	// Reports say what was withheld, repaired, renamed or cut from its lists.
	Reports []string `json:"reports,omitempty"`
}
