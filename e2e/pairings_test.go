//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// pairing is a go-sdk client of one era, joined through the binary to a go-sdk server of one era.
type pairing struct {
	*mcp.ClientSession
	url, version, config string

	mu    sync.Mutex
	heard strings.Builder
}

func (p *pairing) hear(words ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(&p.heard, words...)
}

func (p *pairing) hasHeard(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(p.heard.String(), text)
}

func (p *pairing) call(t *testing.T, tool string) *mcp.CallToolResult {
	return must(p.CallTool(t.Context(), &mcp.CallToolParams{Name: "my_srv__" + tool, Arguments: map[string]any{"region": "zürich"}}))(t)
}

func (p *pairing) read(t *testing.T, uri string) string {
	return must(p.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri}))(t).Contents[0].Text
}

func (p *pairing) client(samples bool) *mcp.Client {
	options := &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{
			RootsV2:     &mcp.RootCapabilities{},
			Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}},
		},
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if r.Params.URL != "" {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
		ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) { p.hear("tools changed") },
		PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) { p.hear("prompts changed") },
		ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) { p.hear("resources changed") },
		ResourceUpdatedHandler:     func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { p.hear("updated", r.Params.URI) },
		LoggingMessageHandler:      func(_ context.Context, r *mcp.LoggingMessageRequest) { p.hear("log", r.Params.Data) },
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			p.hear("progress", r.Params.ProgressToken)
		},
	}
	if samples {
		options.CreateMessageHandler = func(_ context.Context, r *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: fmt.Sprint("sampled ", r.Params.MaxTokens)}}, nil
		}
	}
	client := mcp.NewClient(implementation, options)
	client.AddRoots(&mcp.Root{URI: "file:///project"})
	return client
}

var interviewed = []string{`"name":"Ada"`, `"action":"decline"`, "sampled 100", "file:///project"}

var features = []struct {
	name  string
	check func(*testing.T, *pairing)
}{
	{"instructions", func(t *testing.T, p *pairing) {
		contains(t, "instructions", p.InitializeResult().Instructions, "## my_srv", "Use me well.")
	}},
	{"resources and templates", func(t *testing.T, p *pairing) {
		contains(t, "resources", mcptest.JSON(must(p.ListResources(t.Context(), nil))(t)), "my-srv+file:///a")
		contains(t, "templates", mcptest.JSON(must(p.ListResourceTemplates(t.Context(), nil))(t)), "my-srv+doc://{id}")
		contains(t, "reads", p.read(t, "my-srv+file:///a")+p.read(t, "my-srv+doc://7"), "of file:///a", "of doc://7")
	}},
	{"links and apps", func(t *testing.T, p *pairing) {
		app := mcptest.TextAt(mcptest.JSON(must(p.ListTools(t.Context(), nil))(t).Tools[0].Meta), "ui", "resourceUri")
		link := p.call(t, "link").Content[0].(*mcp.ResourceLink).URI
		contains(t, "the app and the link", app+link+p.read(t, app)+p.read(t, link), "ui://my-srv/", "my-srv+doc://", "of ui://app/main", "of doc://linked")
	}},
	{"completions", func(t *testing.T, p *pairing) {
		for want, ref := range map[string]*mcp.CompleteReference{
			`["interview"]`: {Type: "ref/prompt", Name: "my_srv__interview"}, `["doc://{id}"]`: {Type: "ref/resource", URI: "my-srv+doc://{id}"},
		} {
			contains(t, "a completion", mcptest.JSON(must(p.Complete(t.Context(), &mcp.CompleteParams{Ref: ref, Argument: mcp.CompleteParamsArgument{Name: "id"}}))(t)), want)
		}
	}},
	{"header parameters", func(t *testing.T, p *pairing) {
		// Over HTTP, a new SDK server refuses the call unless the header matches.
		must(p.ListTools(t.Context(), nil))(t)
		contains(t, "the arguments", textOf(p.call(t, "echo")), "zürich")
	}},
	{"questions from a tool", func(t *testing.T, p *pairing) {
		contains(t, "the answers", textOf(p.call(t, "interview")), interviewed...)
	}},
	{"questions from a prompt", func(t *testing.T, p *pairing) {
		prompt := must(p.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "my_srv__interview"}))(t)
		contains(t, "the answers", prompt.Messages[0].Content.(*mcp.TextContent).Text, interviewed...)
	}},
	{"questions from a read", func(t *testing.T, p *pairing) {
		contains(t, "the answers", p.read(t, "my-srv+doc://interview"), interviewed...)
	}},
	{"the sampling provider", func(t *testing.T, p *pairing) {
		unable := &pairing{ClientSession: connect(t, p.client(false), p.url, p.version)}
		must(unable.ListTools(t.Context(), nil))(t)
		contains(t, "the answers", textOf(unable.call(t, "interview")), "from the provider", "Ada")
	}},
	{"progress, logs and cancellation", func(t *testing.T, p *pairing) {
		params := &mcp.CallToolParams{Name: "my_srv__hang", Meta: mcp.Meta{"progressToken": "mine"}}
		if p.version == mcptest.Modern {
			params.Meta["io.modelcontextprotocol/logLevel"] = "warning"
		} else {
			must(0, p.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "warning"}))(t)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = p.CallTool(ctx, params) }()
		mcptest.Eventually(t, "progress and a log", func() bool { return p.hasHeard("progress mine") && p.hasHeard("log trouble") })
		if cancel(); p.hasHeard("chatter") {
			t.Error("a log below the level arrived")
		}
		mcptest.Eventually(t, "the upstream's call is cancelled", func() bool { return textOf(p.call(t, "cancelled")) == "true" })
	}},
	{"subscriptions", func(t *testing.T, p *pairing) {
		must(0, p.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "my-srv+file:///a"}))(t)
		mcptest.Eventually(t, "an update", func() bool { p.call(t, "touch"); return p.hasHeard("updated my-srv+file:///a") })
	}},
	{"subscriptions after a reconnect", func(t *testing.T, p *pairing) {
		reconnect := exec.CommandContext(t.Context(), built+"/gateway", "reconnect", "my_srv")
		reconnect.Env = mcptest.GatewayEnv(p.config)
		output(t, reconnect)
		p.mu.Lock()
		p.heard.Reset()
		p.mu.Unlock()
		mcptest.Eventually(t, "an update", func() bool { p.call(t, "touch"); return p.hasHeard("updated my-srv+file:///a") })
	}},
	{"list changes", func(t *testing.T, p *pairing) {
		p.call(t, "change")
		mcptest.Eventually(t, "three changes", func() bool {
			return p.hasHeard("tools changed") && p.hasHeard("prompts changed") && p.hasHeard("resources changed")
		})
		contains(t, "the prompts", mcptest.JSON(must(p.ListPrompts(t.Context(), nil))(t)), "my_srv__fresh")
	}},
}

func TestEveryFeatureInEveryPairing(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"choices":[{"finish_reason":"stop","message":{"content":"from the provider"}}]}`)
	}))
	defer provider.Close()
	versions := []string{mcptest.Legacy, mcptest.Modern}
	for i := range 8 {
		transport, clientVersion, serverVersion := []string{"http", "stdio"}[i/4], versions[i/2%2], versions[i%2]
		t.Run(fmt.Sprintf("client %s, server %s, %s", clientVersion, serverVersion, transport), func(t *testing.T) {
			g := serve(t, "sampling_provider: {url: %s, model: m}\nmcp_servers: {my_srv: {%s, roots: true, sampling: {max_tokens_cap: 100}}}",
				provider.URL, startSDKServer(t, transport, serverVersion))
			mcptest.Client{URL: g.URL}.Connect(t).Names()
			g.Await(t, `"protocol":"`+serverVersion)
			p := &pairing{url: g.URL, version: clientVersion, config: g.Config}
			if p.ClientSession = connect(t, p.client(true), g.URL, clientVersion); p.InitializeResult().ProtocolVersion != clientVersion {
				t.Fatalf("the client speaks %s", p.InitializeResult().ProtocolVersion)
			}
			for _, feature := range features {
				t.Run(feature.name, func(t *testing.T) { feature.check(t, p) })
			}
		})
	}
}

// No SDK here has the tasks extension, so both sides are the tests' own.
func TestTasksThroughTheBinary(t *testing.T) {
	for _, transport := range []string{"http", "stdio"} {
		g := serve(t, "mcp_servers: {my_srv: {%s}}", mcptest.Start(t, transport, mcptest.Options{Modern: true}).Config)
		c := mcptest.Client{URL: g.URL, Modern: true, Capabilities: `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`}.Connect(t)
		task := `{"taskId":` + mcptest.At(c.Call("my_srv__task", `{"ask":[{"method":"elicitation/create","params":{"message":"Go?"}}]}`).Body, "result", "taskId")
		contains(t, "the task", c.Request("tasks/get", task+"}").Body, "input_required", "Go?")
		c.Request("tasks/update", task+`,"inputResponses":{"q":{"action":"accept"}}}`)
		contains(t, "its result", c.Request("tasks/get", task+"}").Body, "completed", "my-srv+file:///done")
	}
}
