package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// mcpClient is mcp-go's client, with each result also kept as it came: its
// types would round large numbers and refuse content that they do not know.
type mcpClient struct {
	*client.Client
	resultRecorder *resultRecorder
}

type resultRecorder struct {
	*transport.StreamableHTTP
	last []byte
}

func (t *resultRecorder) SendRequest(
	ctx context.Context, request transport.JSONRPCRequest,
) (*transport.JSONRPCResponse, error) {
	response, err := t.StreamableHTTP.SendRequest(ctx, request)
	t.last = nil
	if err == nil && response.Error == nil {
		t.last = response.Result
	}
	return response, err
}

func (r *remote) connect(ctx context.Context) (*mcpClient, error) {
	headers := map[string]string{}
	if r.token != "" {
		headers["Authorization"] = "Bearer " + r.token
	}
	streamable, err := transport.NewStreamableHTTP(r.endpoint, transport.WithHTTPBasicClient(r.client),
		transport.WithHTTPHeaders(headers))
	if err != nil {
		return nil, usageError{err}
	}
	c := &mcpClient{resultRecorder: &resultRecorder{StreamableHTTP: streamable}}
	c.Client = client.NewClient(c.resultRecorder)
	err = c.Start(ctx)
	if err == nil {
		hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: version.Name + "-cli", Version: version.String()}}
		_, err = c.Initialize(ctx, mcp.InitializeRequest{Params: hello})
	}
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		return nil, r.unreachable(unreached.Err)
	}
	switch {
	case errors.Is(err, transport.ErrAuthorizationRequired), errors.Is(err, transport.ErrUnauthorized):
		return nil, errors.New("the gateway wants a credential that it knows; pass one with --token")
	case err != nil:
		return nil, fmt.Errorf("%s does not answer as a gateway does: %w", r.endpoint, err)
	}
	return c, nil
}

// raw returns the last result, or err if there was none.
func (c *mcpClient) raw(err error) (wire.Value, error) {
	if c.resultRecorder.last == nil {
		return wire.Value{}, err
	}
	return wire.Trusted(c.resultRecorder.last), nil
}

func (c *mcpClient) tools(ctx context.Context) (wire.Value, error) {
	_, err := c.ListToolsByPage(ctx, mcp.ListToolsRequest{})
	list, err := c.raw(err)
	return list.Get("tools"), err
}
