// Command driver is the client that the conformance suite tests. It embeds a
// gateway whose one upstream is the suite's server, and uses all that the
// gateway lists, so every byte that the suite sees is the production code's.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
)

// scenario is what the suite says in MCP_CONFORMANCE_CONTEXT.
type scenario struct {
	ToolCalls    []toolCall `json:"toolCalls"`
	ClientID     string     `json:"client_id"`
	ClientSecret string     `json:"client_secret"`
	PrivateKey   string     `json:"private_key_pem"`
}

type toolCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func main() {
	if err := run(context.Background(), os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	var given scenario
	if text := os.Getenv("MCP_CONFORMANCE_CONTEXT"); text != "" {
		if err := json.Unmarshal([]byte(text), &given); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "driver")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(path,
		fmt.Appendf(nil, "data_dir: state\nadmin_token: %s\nmcp_servers: {suite: {url: %q, prefix: '', %s}}",
			adminToken, url, given.oauthKeys()), 0o600); err != nil {
		return err
	}
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	g, err := gateway.New(cfg)
	if err != nil {
		return err
	}
	front := httptest.NewServer(g)
	defer front.Close()
	defer g.Close()
	// An operator logs in when the gateway says that it needs that, and gives up after a few tries.
	const mostLogins = 3
	for logins := 0; ; logins++ {
		err := useEverything(ctx, front.URL+"/mcp", given)
		if logins == mostLogins || (!errors.Is(err, errLoginRequired) && !awaitsLogin(ctx, front.URL)) {
			return err
		}
		if err := logIn(ctx, front.URL); err != nil {
			return err
		}
	}
}

func useEverything(ctx context.Context, url string, given scenario) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "driver", Version: "1"}, &mcp.ClientOptions{
		// The SDK fills in the form's defaults.
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		},
	})
	// A legacy client, so that the gateway itself writes all that the modern protocol adds.
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url},
		&mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		return err
	}
	defer session.Close()

	calls := given.ToolCalls
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		if given.ToolCalls == nil {
			calls = append(calls, toolCall{tool.Name, argumentsFor(tool)})
		}
	}
	var errs []error
	for _, call := range calls {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: call.Name, Arguments: call.Arguments})
		if encoded, _ := json.Marshal(result); strings.Contains(string(encoded), `"reason":"login_required"`) {
			return errLoginRequired
		}
		errs = append(errs, err)
	}
	for resource, err := range session.Resources(ctx, nil) {
		if err == nil {
			_, err = session.ReadResource(ctx, &mcp.ReadResourceParams{URI: resource.URI})
		}
		errs = append(errs, err)
	}
	for prompt, err := range session.Prompts(ctx, nil) {
		if err == nil {
			_, err = session.GetPrompt(ctx, &mcp.GetPromptParams{Name: prompt.Name})
		}
		errs = append(errs, err)
	}
	// Some scenarios list what they do not serve. The suite judges what it saw.
	if err := errors.Join(errs...); err != nil {
		log.Print(err)
	}
	return nil
}

// argumentsFor gives each simple parameter a value of its type.
func argumentsFor(tool *mcp.Tool) json.RawMessage {
	var schema struct {
		Properties map[string]struct{ Type json.RawMessage }
	}
	encoded, _ := json.Marshal(tool.InputSchema)
	_ = json.Unmarshal(encoded, &schema) // a schema of another shape gets no arguments
	samples := map[string]string{`"string"`: `"text"`, `"number"`: "2", `"integer"`: "3", `"boolean"`: "true"}
	arguments := map[string]json.RawMessage{}
	for name, property := range schema.Properties {
		if sample, ok := samples[string(property.Type)]; ok {
			arguments[name] = json.RawMessage(sample)
		}
	}
	encoded, _ = json.Marshal(arguments)
	return encoded
}
