//go:build linux

package main

import (
	"context"
	"os"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// serveRelay is the gateway that one would write in an afternoon: mcp-go's server in front of its client.
// With no URL, its upstream is a child.
func serveRelay(address, url string) (err error) {
	ctx := context.Background()
	var upstream *client.Client
	if url == "" {
		upstream, err = client.NewStdioMCPClient(os.Args[0], nil, "-role", "child")
	} else {
		upstream, err = client.NewStreamableHttpClient(url)
		if err == nil {
			err = upstream.Start(ctx)
		}
	}
	if err == nil {
		_, err = upstream.Initialize(ctx, mcp.InitializeRequest{})
	}
	if err != nil {
		return err
	}
	tools, err := upstream.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return err
	}
	relay := server.NewMCPServer("relay", "1")
	for _, tool := range tools.Tools {
		relay.AddTool(tool, func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
				Name:      request.Params.Name,
				Arguments: request.Params.Arguments,
			}})
		})
	}
	return server.NewStreamableHTTPServer(relay).Start(address)
}
