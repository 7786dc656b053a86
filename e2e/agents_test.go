//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const (
	// agentToken is the agent's credential at the gateway, and modelKey is its made-up one at the scripted model.
	agentToken = "the-agent"
	modelKey   = "made-up-key"
	// agentTimeout bounds an agent's whole run, which takes a few seconds on an idle machine.
	agentTimeout = 3 * time.Minute
)

// agent is a real agent program, and how to run it with no person and no account.
type agent struct {
	name string
	// program is a path in .tools/agents/node_modules. It is never looked up on PATH, which may hold the developer's own.
	program  string
	headless []string
	api      modelAPI
	// configure writes the program's config files, and returns its environment variables.
	configure func(t *testing.T, s agentSetup) []string
}

// agentSetup is where an agent runs, and what it talks to.
type agentSetup struct {
	home, project, gatewayURL, modelURL string
	// token is "" for an agent that has only the gateway's URL.
	token string
}

// headers fills the token into a piece of config, or returns "" if there is no token.
func (s agentSetup) headers(format string) string {
	if s.token == "" {
		return ""
	}
	return fmt.Sprintf(format, s.token)
}

const jsonHeaders = `, "headers": {"Authorization": "Bearer %s"}`

func agents() []agent {
	// The packages' install scripts are not run, so the tests name the native binaries that those scripts would link.
	platform := "linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	return []agent{{
		name:      "ClaudeCode",
		program:   "@anthropic-ai/claude-code-" + platform + "/claude",
		headless:  []string{"-p", "go", "--allowedTools", "mcp__gateway"},
		api:       anthropicMessages(),
		configure: configureClaudeCode,
	}, {
		name:      "Codex",
		program:   ".bin/codex",
		headless:  []string{"exec", "go"},
		api:       openAIResponses(),
		configure: configureCodex,
	}, {
		name:      "GeminiCLI",
		program:   ".bin/gemini",
		headless:  []string{"-m", "gemini-2.5-flash", "--yolo", "-p", "go"},
		api:       geminiContent(),
		configure: configureGeminiCLI,
	}, {
		name:      "opencode",
		program:   "opencode-" + platform + "/bin/opencode",
		headless:  []string{"run", "go"},
		api:       openAIChat(),
		configure: configureOpencode,
	}}
}

func (a agent) path() string { return filepath.Join(tools, "agents", "node_modules", a.program) }

func TestARealAgentGetsTheLinkAndWritesOnceAfterApproval(t *testing.T) {
	t.Parallel()
	for _, a := range agents() {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			testGatedWrite(t, a)
		})
	}
}

func testGatedWrite(t *testing.T, a agent) {
	dir := t.TempDir()
	notes := mcptest.WriteFile(t, dir, "notes.txt", "what the agent reads")
	report := filepath.Join(dir, "report.txt")
	trail := filepath.Join(t.TempDir(), "audit.jsonl")
	g := serve(t, `admin_token: the-admin
auth: {api_keys: [{subject: agent, key: %s}]}
audit: {path: %q}
mcp_servers:
  files: {command: mcp-server-filesystem, args: [%q], isolation: shared, trust: untrusted, approval: {wait: 1}}`,
		agentToken, trail, dir)
	run := a.start(t, g.URL)

	read := toolCall{"files__read_text_file", map[string]string{"path": notes}}
	contains(t, "the read's result", run.call(t, read), "what the agent reads")

	write := toolCall{"files__write_file", map[string]string{"path": report, "content": "what the agent writes"}}
	base := strings.TrimSuffix(g.URL, "/mcp")
	pending := run.call(t, write)
	link := regexp.MustCompile(regexp.QuoteMeta(base) + `/console/approvals/([\w-]+)`).FindStringSubmatch(pending)
	if link == nil {
		t.Fatalf("the model was given no link to the approval:\n%s", pending)
	}
	id := link[1]
	approveAsAdmin(t, base, id)
	if _, err := os.Stat(report); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the file must not exist until the approved call is repeated; stat gave %v", err)
	}

	contains(t, "the repeated write's result", run.call(t, write), "Successfully wrote")
	run.finish(t)
	expectEqual(t, "the file", string(must(os.ReadFile(report))(t)), "what the agent writes")
	expectEqual(t, "the approvals in the audit trail's send lines", strings.Join(sentApprovals(t, trail), " "), id)
}

func approveAsAdmin(t *testing.T, base, id string) {
	t.Helper()
	url := base + "/api/v1/approvals/" + id + "/approve"
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil))(t)
	request.Header.Set("Authorization", "Bearer the-admin")
	if page := roundTrip(t, request); page.Status != http.StatusOK {
		t.Fatalf("approving %s: %d %s", id, page.Status, page.Body)
	}
}

// sentApprovals returns the approval id of each send line. Such a line is on disk before its call is sent.
func sentApprovals(t *testing.T, trail string) (ids []string) {
	t.Helper()
	for line := range strings.Lines(string(must(os.ReadFile(trail))(t))) {
		if mcptest.TextAt(line, "event") == "send" {
			ids = append(ids, mcptest.TextAt(line, "approval_id"))
		}
	}
	return ids
}

// agentRun is a headless agent in conversation with a scripted model.
type agentRun struct {
	program *mcptest.Program
	model   *scriptedModel
}

func (a agent) start(t *testing.T, gatewayURL string) agentRun {
	t.Helper()
	model := startModel(t, a.api)
	s := agentSetup{home: t.TempDir(), project: t.TempDir(), gatewayURL: gatewayURL, modelURL: model.url, token: agentToken}
	return agentRun{program: mcptest.Launch(t, a.command(t, s, a.prepare(t, s), a.headless)), model: model}
}

func (a agent) command(t *testing.T, s agentSetup, env, args []string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), agentTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, a.path(), args...)
	cmd.Dir = s.project
	cmd.Env = env
	// An agent that is cut short must not leave its children behind.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// prepare sets up the home and the project, and returns the agent's whole environment.
// Nothing is inherited, so the agent finds none of the developer's settings or credentials.
func (a agent) prepare(t *testing.T, s agentSetup) []string {
	t.Helper()
	env := []string{"HOME=" + s.home, "TMPDIR=" + t.TempDir(), "PATH=" + tools + "/bin:/usr/bin:/bin"}
	// Codex runs only in a repository, and the others stop looking for config files at its root.
	git := exec.CommandContext(t.Context(), "git", "init", "--quiet", s.project)
	git.Env = env
	output(t, git)
	return append(env, a.configure(t, s)...)
}

// call has the model call a tool, and returns the result that the agent gives to the model.
func (r agentRun) call(t *testing.T, call toolCall) (result string) {
	t.Helper()
	select {
	case r.model.calls <- call:
	case <-r.program.Done:
		t.Fatalf("the agent ended before the model could call %s: %s", call.tool, r.program.Cmd.ProcessState)
	}
	select {
	case result = <-r.model.results:
	case <-r.program.Done:
		t.Fatalf("the agent ended and gave the model no result of %s: %s", call.tool, r.program.Cmd.ProcessState)
	}
	t.Logf("%s gave the model: %s", call.tool, result)
	return result
}

// finish has the model end the conversation, and waits for the agent to exit.
func (r agentRun) finish(t *testing.T) {
	t.Helper()
	close(r.model.calls)
	<-r.program.Done
	if state := r.program.Cmd.ProcessState; !state.Success() {
		t.Errorf("the agent ended with %s", state)
	}
}

func writeAgentConfig(t *testing.T, path, format string, args ...any) {
	t.Helper()
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))(t)
	must(0, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))(t)
}

func configureClaudeCode(t *testing.T, s agentSetup) []string {
	writeAgentConfig(t, s.home+"/.claude.json", `{
  "hasCompletedOnboarding": true,
  "customApiKeyResponses": {"approved": [%q]},
  "projects": {%q: {"hasTrustDialogAccepted": true, "enabledMcpjsonServers": ["gateway"]}}
}`, modelKey, s.project)
	writeAgentConfig(t, s.project+"/.mcp.json", `{
  "mcpServers": {"gateway": {"type": "http", "url": %q%s}}
}`, s.gatewayURL, s.headers(jsonHeaders))
	return []string{
		"ANTHROPIC_BASE_URL=" + s.modelURL,
		"ANTHROPIC_API_KEY=" + modelKey,
		// With tool search, the model is not offered MCP tools until it has searched for them.
		"ENABLE_TOOL_SEARCH=false",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_TELEMETRY=1",
		"DISABLE_AUTOUPDATER=1",
	}
}

func configureCodex(t *testing.T, s agentSetup) []string {
	writeAgentConfig(t, s.home+"/.codex/config.toml", `model = "scripted"
model_provider = "mock"
check_for_update_on_startup = false
mcp_oauth_credentials_store = "file"
analytics.enabled = false
feedback.enabled = false
features = {plugins = false, apps = false}

[model_providers.mock]
name = "mock"
base_url = "%s/v1"
env_key = "MODEL_KEY"
wire_api = "responses"

[mcp_servers.gateway]
url = %q
%s
# The first request to the model waits for a required server's tools.
required = true
# Otherwise Codex asks for an approval of its own.
default_tools_approval_mode = "approve"
`, s.modelURL, s.gatewayURL, s.headers(`http_headers = {Authorization = "Bearer %s"}`))
	return []string{"MODEL_KEY=" + modelKey}
}

func configureGeminiCLI(t *testing.T, s agentSetup) []string {
	writeAgentConfig(t, s.home+"/.gemini/settings.json", `{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "mcpServers": {"gateway": {"httpUrl": %q%s}}
}`, s.gatewayURL, s.headers(jsonHeaders))
	return []string{
		"GOOGLE_GEMINI_BASE_URL=" + s.modelURL,
		"GEMINI_API_KEY=" + modelKey,
		"GEMINI_CLI_TRUST_WORKSPACE=true",
		"GEMINI_CLI_NO_RELAUNCH=true",
	}
}

func configureOpencode(t *testing.T, s agentSetup) []string {
	writeAgentConfig(t, s.project+"/opencode.json", `{
  "model": "mock/scripted",
  "provider": {"mock": {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "%s/v1", "apiKey": %q},
    "models": {"scripted": {}}
  }},
  "mcp": {"gateway": {"type": "remote", "url": %q%s}}
}`, s.modelURL, modelKey, s.gatewayURL, s.headers(jsonHeaders))
	return []string{
		"OPENCODE_DISABLE_AUTOUPDATE=1",
		"OPENCODE_DISABLE_MODELS_FETCH=1",
		"OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
		"OPENCODE_DISABLE_LSP_DOWNLOAD=1",
	}
}
