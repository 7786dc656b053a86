//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const sdkChildVariable = "E2E_SDK_SERVER"

func serveSDKIfChild() {
	if version := os.Getenv(sdkChildVariable); version != "" {
		if err := sdkServer(version).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

// startSDKServer returns the config keys that reach a go-sdk server of one protocol version.
func startSDKServer(t *testing.T, transport, version string) string {
	if transport == "stdio" {
		return fmt.Sprintf("command: %q, env: {%s: %q}", must(os.Executable())(t), sdkChildVariable, version)
	}
	server := sdkServer(version)
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: version == mcptest.Modern, PropagateRequestCancellation: true}))
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	return "url: " + listener.URL
}

// interview asks every kind of question, one a round, and returns the answers once it has all.
func interview(ctx context.Context, session *mcp.ServerSession, modern bool, state string, responses mcp.InputResponseMap) (heard string, next mcp.InputRequestMap) {
	form := &mcp.ElicitParams{Message: "Name?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)}
	page := &mcp.ElicitParams{Mode: "url", Message: "Open", URL: "https://example.com/page"}
	sample := &mcp.CreateMessageParams{MaxTokens: 9000, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hi"}}}}
	if !modern {
		page.ElicitationID = "page"
		say := func(answer any, err error) { heard += fmt.Sprintln(mcptest.JSON(answer), err) }
		say(session.Elicit(ctx, form))
		say(session.Elicit(ctx, page))
		say(session.CreateMessage(ctx, sample))
		say(session.ListRoots(ctx, nil))
		return heard, nil
	}
	if heard = state; responses["q"] != nil {
		heard += mcptest.JSON(responses["q"]) + "\n"
	}
	if questions, round := []mcp.InputRequest{form, page, sample, &mcp.ListRootsParams{}}, strings.Count(heard, "\n"); round < len(questions) {
		next = mcp.InputRequestMap{"q": questions[round]}
	}
	return heard, next
}

func sdkServer(version string) *mcp.Server {
	modern := version == mcptest.Modern
	s := mcp.NewServer(implementation, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{version}, Instructions: "Use me well.",
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{r.Params.Ref.Name + r.Params.Ref.URI}}}, nil
		},
	})
	read := func(ctx context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		text, next := "contents of "+r.Params.URI, mcp.InputRequestMap(nil)
		if r.Params.URI == "doc://interview" {
			if text, next = interview(ctx, r.Session, modern, r.Params.RequestState, r.Params.InputResponses); next != nil {
				return &mcp.ReadResourceResult{InputRequests: next, RequestState: text}, nil
			}
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: text}}}, nil
	}
	s.AddResource(&mcp.Resource{URI: "file:///a", Name: "a"}, read)
	s.AddResource(&mcp.Resource{URI: "ui://app/main", Name: "app"}, read)
	s.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: "doc://{id}", Name: "doc"}, read)
	s.AddPrompt(&mcp.Prompt{Name: "interview"}, func(ctx context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		heard, next := interview(ctx, r.Session, modern, r.Params.RequestState, r.Params.InputResponses)
		if next != nil {
			return &mcp.GetPromptResult{InputRequests: next, RequestState: heard}, nil
		}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: heard}}}}, nil
	})
	addSDKTools(s, modern)
	return s
}

func addSDKTools(s *mcp.Server, modern bool) {
	says := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	tool := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		s.AddTool(&mcp.Tool{
			Name: name, Meta: mcp.Meta{"ui": map[string]any{"resourceUri": "ui://app/main"}}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
			InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`),
		}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return run(ctx, r), nil
		})
	}
	tool("echo", func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return says(string(r.Params.Arguments))
	})
	tool("link", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ResourceLink{URI: "doc://linked", Name: "linked"}}}
	})
	tool("interview", func(ctx context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		heard, next := interview(ctx, r.Session, modern, r.Params.RequestState, r.Params.InputResponses)
		if next != nil {
			return &mcp.CallToolResult{InputRequests: next, RequestState: heard}
		}
		return says(heard)
	})
	tool("touch", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		return says(fmt.Sprint(s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "file:///a"})))
	})
	tool("change", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		tool("fresh", nil)
		s.AddPrompt(&mcp.Prompt{Name: "fresh"}, nil)
		s.AddResource(&mcp.Resource{URI: "file:///fresh", Name: "fresh"}, nil)
		return says("")
	})
	var cancelled atomic.Bool
	tool("hang", func(ctx context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: "chatter"})
		_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "trouble"})
		_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1})
		<-ctx.Done()
		cancelled.Store(true)
		return says("")
	})
	tool("cancelled", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return says(fmt.Sprint(cancelled.Load()))
	})
}
