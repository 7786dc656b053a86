package config

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	dir := t.TempDir()
	want, err := Load(writeAs(t, dir, "config", "mcp_servers:\n  café:\n    command: run\n    args: [déjà vu]\n    timeout: 30\n    lazy: true\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"---\nx-a: &a {timeout: '30', lazy: 'True'}\nlog:\nmcp_servers:\n  café:\n    <<: *a\n    command: run\n    args: déjà vu\n    tools:\n",
		"// mine\n{\"$schema\": \"x\",\n\t\"mcp_servers\": {\"café\": {\"command\": \"run\", /* one */ \"args\": [\"déjà vu\",], \"timeout\": \"30\", \"lazy\": 1,},},\n}",
		"{\"mcpServers\": {\"café\": {\"command\": \"run\", \"args\": \"déjà vu\",\n\"timeout\": \"30000\", \"lazy\": \"yes\", \"cwd\": null}}}",
		"[mcp_servers.'café']\ncommand = 'run'\nargs = ['déjà vu']\ntool_timeout_sec = 30\nlazy = true\n",
	} {
		for name, saved := range map[string]encoding.Encoding{
			"UTF-8": unicode.UTF8, "UTF-8 with a mark": unicode.UTF8BOM, "Windows-1252": charmap.Windows1252,
			"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
			"UTF-16 with no mark": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		} {
			for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
				encoded, _ := saved.NewEncoder().String(strings.ReplaceAll(text, "\n", lineEnd))
				got, err := Load(writeAs(t, dir, "config", encoded))
				if err != nil {
					t.Fatalf("%s, %q: %v", name, lineEnd, err)
				}
				equal(t, name, got.Servers, want.Servers)
				equal(t, name+" warns", len(got.Warnings) > 0, name == "Windows-1252")
			}
		}
	}
}

func TestWhatIsAmbiguousIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"log: {}\nListen: x":     `:2: Listen: unknown key in this letter case; did you mean "listen"?`,
		"{\n\"MCPServers\": {}}": `:2: MCPServers: unknown key in this letter case; did you mean "mcpServers"?`,
		"{\"mcpServers\": {\"a\": {\"command\": \"x\",\n\"Disabled\": true}}}": `:2: mcpServers.a.Disabled: unknown key in this letter case`,
		"{\"servers\": {\"a\": {\"command\": \"x\"},\n\"a\": {}}}":             ":2: servers.a: duplicate key, already set on line 1",
		"mcp_servers:\n  a:\n    command: npx -y pkg":                          ":3: mcp_servers.a.command: is a whole command line",
		"{\"mcpServers\": {\"a\": {\n\"command\": \"uvx pkg\"}}}":              ":2: mcpServers.a.command: is a whole command line",
		"{\"mcpServers\": {\"a\": {\n\"command\": \"C:\\tools\\run\"}}}":       `:2: mcpServers.a.command: has a control character`,
		"{\"mcpServers\": {\"a\": {\n\"command\": \"C:\\Users\\run\"}}}":       `:2: a value is not in double quotes, or has a \`,
		"```json\n{}\n```":                                                   ":1: this line is a Markdown fence",
		"log: {}\nlisten:\u00a0x\nnaming: {}":                                ":2: this line has a non-breaking",
		"mcp_servers:\n\u00a0\u00a0a: {}":                                    ":2: \u00a0\u00a0a: the key has a non-breaking",
		"{\"servers\": {\"a\": {\"command\": \"x\",\n\"type\": \"stdoi\"}}}": ":2: servers.a.type: must be one of",
		"[mcp_servers.a]\ncommand = 'x'\ncommand = 'y'":                      ":3: ",
	} {
		cfg, err := Load(write(t, text))
		if err != nil {
			mentions(t, []string{err.Error()}, want)
		} else {
			mentions(t, []string{cfg.Servers["a"].Problem}, want)
		}
	}
	mentions(t, load(t, "admin_token: a\u00a0b").Warnings, ":1: admin_token: the value has a non-breaking")
	equal(t, "a path with spaces", load(t, "mcp_servers: {a: {command: /opt/My Tools/run}}").Servers["a"].Problem, "")
}
