package approvals

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestTheFirstTwoLinesOfAFormStandAlone(t *testing.T) {
	r := &Request{Approval: api.Approval{Server: "fs", Tool: "write_file", URL: "LINK"}}
	long := strings.Repeat("word ", 60)
	for arguments, want := range map[string][2]string{
		`{"content":"hi","path":"/a/b"}`:                                                                               {`path="/a/b" content="hi"`, "That is all."},
		`{"content":"` + long + `","path":"/a/b"}`:                                                                     {`path="/a/b" content="word word word wor…d word word word "`, "More at:"},
		`{"content":"` + long + `","path":"/home/me/projects/shop/adapters/postgres/index.sql"}`:                       {`path="/home/m…ters/postgres/index.sql" content=(300 bytes)`, "More at:"},
		`{"from":"/home/me/projects/old/notes.txt","to":"/home/me/projects/../../../etc/notes.txt"}`:                   {`from="/home…ts/old/notes.txt" to="/home…/../etc/notes.txt"`, "A path has .. in it! More at:"},
		`{"first":"` + long + `","second":"` + long + `","third":"` + long + `","fourth":"` + long + `","force":true}`: {`force=true first=(300 bytes) second=(300 bytes) +2 more`, "More at:"},
		"{\"a=1 b\":\"`\\u202e\"}": {`"a=1 b"="\u0060\u202e"`, "That is all."},
	} {
		lines := strings.Split(formMessage(r, []byte(arguments)), "\n")
		if got := strings.Join(lines[:2], "\n"); got != "`fs write_file "+want[0]+"`\n"+want[1]+" LINK" {
			t.Errorf("%.40s:\n%s", arguments, got)
		}
	}
}

func TestASummaryFitsItsLineAndCountsAllThatItLeavesOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "/", " ", "界", "\n", "`", `"`, `\`, "\u202e"}
	text := func(longest int) (s string) {
		for range random.IntN(longest) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 500 {
		arguments := map[string]string{}
		for i := range random.IntN(8) {
			arguments[fmt.Sprint(text(4), i)] = text(40)
		}
		encoded, _ := json.Marshal(arguments)
		s := summarize("server"+text(10), "tool"+text(20), wire.Trusted(encoded).Raw())
		omitted := 0
		if _, suffix, found := strings.Cut(s.line, " +"); found {
			omitted, _ = strconv.Atoi(strings.TrimSuffix(suffix, " more"))
		}
		marked := omitted > 0 || strings.ContainsAny(s.line, "…(")
		if columns(s.line) > summaryWidth || strings.ContainsAny(s.line, "`\n\u202e") ||
			strings.Count(s.line, "=")+omitted != len(arguments) || marked != s.partial {
			t.Fatalf("%s gave %+v", encoded, s)
		}
	}
}

func TestAnAgentCannotWriteTheLabelOfAFolderChoice(t *testing.T) {
	r := &Request{
		Approval: api.Approval{Server: "fs", Tool: "write", State: api.Pending},
		Coverage: &Coverage{Parameters: []string{"path", "content"}, MaxStanding: time.Hour},
	}
	for arguments, want := range map[string]string{
		`{"path":"/home/me/projects/production/webapp/src/a"}`: "This tool in …me/projects/production/webapp/src",
		`{"path":"/./a"}`:                          "This tool, with any arguments",
		`{"content":"/usr/bin/git status"}`:        "This tool, with any arguments",
		`{"path":"/a/b"}`:                          "This tool in /a, any content",
		`{"path":"/a, b/c"}`:                       `This tool in "/a, b", any content`,
		`{"path":"/home/me/projects/shop/docs/a"}`: "This tool in /home/me/projects/shop/docs",
		`{"path":"/a/b","a, path in /a/c":1}`:      "This tool, with any arguments",
		`{"path":"/a/b","apath":"/a/c/d"}`:         "This tool, with any arguments",
	} {
		if got := standingChoices(r, []byte(arguments))[0].label; got != want {
			t.Errorf("%s: %s", arguments, got)
		}
	}
}

func TestTwoFoldersAreOfferedOnlyIfBothAreShownWhole(t *testing.T) {
	if label, ok := folderLabel([]string{"/a", "/b"}); !ok || label != "This tool in /a and /b" {
		t.Errorf("two short folders: %q", label)
	}
	if label, ok := folderLabel([]string{"/home/me/sandbox/webapp/src", "/home/me/production/webapp/src"}); ok {
		t.Errorf("two long folders: %q", label)
	}
}

func TestACutThatHidesAWayUpIsCalledOut(t *testing.T) {
	long := strings.Repeat("folder/", 12)
	for arguments, want := range map[string]bool{
		`{"path":"` + long + `../` + long + `"}`:     true,
		`{"paths":["/` + long + `../` + long + `"]}`: true,
		`{"path":"` + long + `a..b"}`:                false,
		`{"code":"` + long + `\nimport ../a"}`:       false,
	} {
		if got := summarize("fs", "write", []byte(arguments)).hidesParent; got != want {
			t.Errorf("%s: %v", arguments, got)
		}
	}
}
