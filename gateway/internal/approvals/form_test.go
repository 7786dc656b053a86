package approvals

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestTheFirstTwoLinesOfAFormStandAlone(t *testing.T) {
	r := &Request{Approval: api.Approval{Server: "fs", Tool: "write_file", URL: "LINK"}}
	long := strings.Repeat("word ", 60)
	for arguments, want := range map[string]string{
		`{"content":"hi","path":"/a/b"}`:           "`fs write_file path=\"/a/b\" content=\"hi\"`\nShown whole. LINK",
		`{"content":"` + long + `","path":"/a/b"}`: "`fs write_file path=\"/a/b\" content=\"word word word wor…d word word word \"`\n1 cut, see LINK",
		"{\"a=1 b\":\"`\\u202e\"}":                 "`fs write_file \"a=1 b\"=\"\\u0060\\u202e\"`\nShown whole. LINK",
	} {
		lines := strings.Split(formMessage(r, []byte(arguments)), "\n")
		if got := strings.Join(lines[:2], "\n"); got != want {
			t.Errorf("%s:\n%s", arguments, got)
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
		shown := strings.Count(s.line, "=")
		if columns(s.line) > summaryWidth || strings.ContainsAny(s.line, "`\n\u202e") ||
			shown+s.omitted != len(arguments) || strings.Count(s.line, "…") != s.shortened {
			t.Fatalf("%s gave %+v", encoded, s)
		}
	}
}
