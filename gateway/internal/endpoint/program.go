package endpoint

import (
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// programOf returns the program that made a request: by its clientInfo, or else by its User-Agent.
func programOf(c *client.Client, request *wire.Message) sessions.Program {
	var program sessions.Program
	if c.Session != nil {
		program = c.Session.Program
	} else {
		program = sessions.ProgramOf(request.Params.Get("_meta").Get(mcp.MetaKeyClientInfo))
	}
	if program.Name == "" {
		return sessions.NewProgram(c.Header.Get("User-Agent"), "")
	}
	return program
}
