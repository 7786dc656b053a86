package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
)

const deniesLoeschen = "mcp_servers: {up: {command: run}}\n" +
	"rules: [{match: up/tools/löschen, action: deny}, {action: allow}]\n"

func TestAStrayByteInUTF8IsAnErrorWithItsLine(t *testing.T) {
	for name, c := range map[string]struct{ text, line string }{
		"in a comment":                  {deniesLoeschen + "# caf\xe9\n", ":3:"},
		"before the UTF-8":              {"# caf\xe9\n" + deniesLoeschen, ":1:"},
		"on the line of the UTF-8":      {strings.TrimSpace(deniesLoeschen) + " # caf\xe9", ":2:"},
		"more of them than UTF-8":       {deniesLoeschen + "# \xe9t\xe9 d\xe9j\xe0\n", ":3:"},
		"after a mark":                  {"\uFEFF" + deniesLoeschen + "# caf\xe9\n", ":3:"},
		"after a mark and ASCII":        {"\uFEFFlog: {}\n# caf\xe9\n", ":2:"},
		"with CR line ends":             {strings.ReplaceAll(deniesLoeschen, "\n", "\r") + "# caf\xe9", ":3:"},
		"after a replacement character": {"# \uFFFD\n" + deniesLoeschen + "# caf\xe9\n", ":4:"},
		"beside Chinese":                {"admin_token: 删除\n# caf\xe9\n", ":2:"},
		"in a client's file":            {`{"mcpServers": {"ö": {"command": "run"}}}` + "\n// caf\xe9\n", ":2:"},
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, c.text)
			_, loadErr := Load(path)
			_, _, importErr := Import(path)
			for _, err := range []error{loadErr, importErr} {
				mentions(t, []string{fmt.Sprint(err)}, c.line+" this line has a byte that is not UTF-8")
			}
		})
	}
}

func TestWindows1252LoadsEvenWherePartOfItIsValidUTF8(t *testing.T) {
	for _, comment := range []string{"café", "„ein Gruß“", "«\u00a0café\u00a0»", "“CAFÉ”"} {
		text, err := charmap.Windows1252.NewEncoder().String(deniesLoeschen + "# " + comment)
		if err != nil {
			t.Fatal(err)
		}
		cfg := load(t, text)
		equal(t, comment, cfg.Rules[0].Match, []string{"up/tools/löschen"})
		mentions(t, cfg.Warnings, ":2: this line is not UTF-8, so the file is read as Windows-1252")
	}
}

func TestBestEffortFindsTheGatewayDespiteAStrayByte(t *testing.T) {
	path := write(t, "# caf\xe9\nlisten: 127.0.0.1:7\ndata_dir: größe\n")
	cfg, err := Load(path, BestEffort())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "listen", cfg.Listen, "127.0.0.1:7")
	equal(t, "data_dir", cfg.DataDir, filepath.Join(filepath.Dir(path), "größe"))
}

func TestFilesThatTheConfigNamesAreNotMisreadInSilence(t *testing.T) {
	dir := t.TempDir()
	writeAs(t, dir, "latin.txt", "up/tools/l\xf6schen")
	writeAs(t, dir, "wide.txt", "x\x00y\x00")
	writeAs(t, dir, "key.bin", strings.Repeat("\xff\x00ö", 16))
	writeAs(t, dir, "a.env", "# a comment\rPLAIN=größe\rLATIN=caf\xe9\r")
	cfg, err := Load(writeAs(t, dir, "config.yaml", `secret_keys: ${file:key.bin}
rules: [{match: ["${file:latin.txt}", "up/tools/${file:wide.txt}"], action: deny}, {action: allow}]
mcp_servers: {up: {command: run, env_file: a.env}}`))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "PLAIN", cfg.Servers["up"].Env["PLAIN"], "größe")
	equal(t, "warnings", len(cfg.Warnings), 3)
	mentions(t, cfg.Warnings, "rules.0.match.0: takes its value from a file or variable that is not UTF-8",
		"rules.0.match.1: takes its value", "a.env:3 is not UTF-8")
}
