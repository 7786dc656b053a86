package config

import (
	"regexp"
	"strings"
	"testing"
)

func imported(t *testing.T, paths ...string) (string, []string) {
	t.Helper()
	text, notes, err := Import(paths...)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), notes
}

func TestImportTurnsSecretsIntoVariables(t *testing.T) {
	// Each of these is a word of its own, so that only its place gives it away.
	text := `{"mcpServers": {
"child": {"command": "run",
  "env": {"API_KEY": "HUSH", "DB": "postgres://app:HUSH@db/x", "CONN": "Server=db;Password=HUSH;Pool=1",
    "EXTRA": "{\"Authorization\": \"Bearer HUSH\", \"X-Api-Key\": \"HUSH\"}", "MAX_TOKENS": "4096", "KEY_FILE": "/etc/app.pem", "MODE": "task-list"},
  "args": ["--token", "HUSH", "--api-key=HUSH", "-e", "SLACK_TOKEN=HUSH", "--env=PASSWORD=HUSH", "--header", "Authorization: Bearer HUSH",
    "https://h.invalid/sse?key=HUSH&v=2", "@acme/server-filesystem@2026.8.31", "/srv/0123456789abcdef0123", "--no-auth", "plain", "run --password HUSH -v",
    "-u", "C:\\tools\\server.py", "-u", "https://api.invalid/v1", "-u", "node:node", "Documents/Projects/Q3Reports"]},
"remote": {"url": "https://me:HUSH@h.invalid/mcp?mode=fast&token=HUSH", "headers": {"Authorization": "Basic HUSH", "X-Team": "platform"}},
"login": {"url": "https://h.invalid/mcp", "oauth": {"clientId": "id", "clientSecret": "HUSH"}}}}`
	source := loadAs(t, "a.json", text)
	printed, notes := imported(t, source.Files[0])
	if strings.Contains(printed+strings.Join(notes, ""), "HUSH") {
		t.Errorf("a secret is printed:\n%s", printed)
	}
	mentions(t, []string{printed}, `"4096"`, "/etc/app.pem", "task-list", "server-filesystem@2026.8.31", "0123456789abcdef0123", "plain", "platform", "mode=fast", "Basic ${",
		"server.py", "api.invalid/v1", "node:node", "Q3Reports")
	for _, variable := range regexp.MustCompile(`(?m)^# - set (\w+)`).FindAllStringSubmatch(printed, -1) {
		t.Setenv(variable[1], "HUSH")
	}
	for name, got := range load(t, printed).Servers {
		want := source.Servers[name]
		equal(t, name, []any{got.Args, got.Env, got.URL, got.Headers, got.OAuth, got.Problem}, []any{want.Args, want.Env, want.URL, want.Headers, want.OAuth, ""})
	}
}

func TestImportKnowsASecretByItsLookAndInOddPlaces(t *testing.T) {
	for _, entry := range []string{
		`"command": "run", "args": ["HUSH0a1b2c3d4e5f6g7h8i"]`,
		`"command": "run", "env": {"OPENAI": "sk-HUSH-not-a-real-one"}`,
		`"command": "run", "env": {"A": "${API_KEY:-HUSH}", "PASSWORD": "${USER}:HUSH$1"}`,
		`"command": "run --token HUSH"`,
		`"command": "run", "args": ["--token HUSH"]`,
		`"command": "run", "args": ["-u", "me:HUSH", "--user=me:HUSH", "curl -u me:HUSH"]`,
		`"command": "run", "env": {"SSH_PASSPHRASE": "HUSH", "DB_PW": "HUSH", "AWS": "wJalrX/HUSH/K7MDENG/bPxRfiCY"}`,
		`"command": "sh -c 'run --token HUSH'"`,
		`"url": "https://h.invalid/s/HUSH0a1b2c3d4e5f6g7h8i/mcp"`,
		`"url": "https://h.invalid/", "headers": {"X-Acme": "HUSH1234"}`,
		`"url": "h.invalid/?token=HUSH"`,
		`"url": "https://h.invalid/", "headersHelper": "echo HUSH", "apiKey": "HUSH"`,
		`"command": "run", "env": {"KEY": HUSH"}`,
	} {
		text, notes, err := Import(write(t, `{"mcpServers": {"a": {`+entry+`}}}`))
		if err != nil {
			notes = append(notes, err.Error())
		}
		if all := string(text) + strings.Join(notes, "\n"); strings.Contains(all, "HUSH") || len(notes) == 0 {
			t.Errorf("%s:\n%s", entry, all)
		}
	}
	if _, _, err := Import(write(t, "[mcp_servers.a]\nbearer_token = HUSH")); err == nil || strings.Contains(err.Error(), "HUSH") {
		t.Errorf("broken TOML: %v", err)
	}
}

func TestImportKeepsTheSameServerOnceAndNamesakesApart(t *testing.T) {
	first := write(t, `{"mcpServers": {"same": {"type": "stdio", "command": "run", "env": {}}, "db": {"command": "db", "env": {"KEY": "one"}}}}`)
	second := write(t, "[mcp_servers.same]\ncommand = 'run'\n[mcp_servers.db]\ncommand = 'db'\nenv = {KEY = 'two'}")
	printed, notes := imported(t, first, second)
	equal(t, "servers", serverNames(load(t, printed)), []string{"db", "db-2", "same"})
	mentions(t, notes, "is kept once", "is named db-2", "set DB_KEY ", "set DB_2_KEY ")
}

func TestImportListsWhatItLeavesOutAndTheRestLoads(t *testing.T) {
	printed, notes := imported(t, write(t, `{"numStartups": 3, "mcpServers": {"empty": {}, "line": {"command": "npx -y pkg", "args": ["x"]}},
"projects": {"/src/app": {"disabledMcpServers": ["local", "line"], "mcpServers": {"local": {"command": "./run"}}}}}`))
	cfg := load(t, printed)
	equal(t, "servers", serverNames(cfg), []string{"line", "local"})
	equal(t, "split", cfg.Servers["line"].Args, []string{"-y", "pkg", "x"})
	equal(t, "project", []any{cfg.Servers["local"].Cwd, cfg.Servers["local"].Enabled}, []any{"/src/app", false})
	mentions(t, notes, "mcpServers.empty: needs a command or a url; the server is left out", "numStartups", "line is off in that project")
	mentions(t, []string{printed}, notes...)
}

func TestImportLosesNoServerAndNoDenial(t *testing.T) {
	printed, _ := imported(t,
		write(t, `{"mcp_servers": {"own": {"command": "a"}}, "mcpServers": {"both": {"command": "b", "includeTools": ["x", "y"], "tools": {"exclude": "y"}},
"mixed": {"command": "d", "excludeTools": ["y"], "tools": {"include": ["x", "y"]}}}}`),
		write(t, "[mcp_servers.codex]\ncommand = 'c'\n[mcp_servers.codex.tools.drop]\nenabled = false"))
	cfg := load(t, printed)
	equal(t, "servers", serverNames(cfg), []string{"both", "codex", "mixed", "own"})
	equal(t, "tools", [][]string{cfg.Servers["both"].Tools.Include, cfg.Servers["codex"].Tools.Exclude, cfg.Servers["mixed"].Tools.Include}, [][]string{{"x"}, {"drop"}, {"x"}})
	if _, err := Load(write(t, `{"mcpServers": {}, "Rules": []}`)); err == nil || !strings.Contains(err.Error(), `"rules"`) {
		t.Errorf("the gateway's key in another letter case: %v", err)
	}
}
