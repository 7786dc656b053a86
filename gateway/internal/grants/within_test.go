package grants

import (
	"encoding/json"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestOnlyAnEqualValueOrAnAbsolutePathInsideIsWithin(t *testing.T) {
	for bound, cases := range map[string]map[string]bool{
		`"/home/notes"`: {
			`{"path":"/home/notes"}`:                 true,
			`{"path":"/home/notes/a b/é.txt"}`:       true,
			`{"path":"/home/notes//a..b/.hidden"}`:   true,
			`{"path":"/home/notes/./a"}`:             true,
			`{"path":"\/home\/n\u006ftes/100%"}`:     true,
			`{"path":"/home/notes-old/a"}`:           false,
			`{"path":"/home/Notes/a"}`:               false,
			`{"path":"/home"}`:                       false,
			`{"path":"home/notes/a"}`:                false,
			`{"path":"//home/notes/a"}`:              false,
			`{"path":"/home/notes/../a"}`:            false,
			`{"path":"/home/notes/a/../b"}`:          false,
			`{"path":"/home/notes/\u002e\u002e"}`:    false,
			`{"path":"/home/notes/.. "}`:             false,
			`{"path":"/home/notes/a\\..\\..\\b"}`:    false,
			`{"path":"/home/notes/%2E%2e/a"}`:        false,
			`{"path":"/home/notes/．．/a"}`:            false,
			`{"path":"/home/notes/a\u0000"}`:         false,
			`{"path":"/home/notes/a\n/etc/passwd"}`:  false,
			`{"path":["/home/notes/a"]}`:             false,
			`{"path":null}`:                          false,
			`{"file":"/home/notes/a"}`:               false,
			`{"path":"/etc","path":"/home/notes/a"}`: false,
			`{"path":"/home/notes/a","Path":"/etc"}`: false,
		},
		`"C:\\notes\\"`: {`{"path":"C:\\notes\\a"}`: true, `{"path":"C:/notes/a"}`: true, `{"path":"C:\\notes\\..\\a"}`: false, `{"path":"/C:/notes/a"}`: false},
		`"notes"`:       {`{"path":"notes"}`: true, `{"path":"notes/a"}`: false},
		`{"a":1,"b":2}`: {`{"path":{"b":2, "a":1}}`: true, `{"path":{"a":1}}`: false},
		`12`:            {`{"path":12}`: true, `{"path":"12"}`: false},
	} {
		g := Grant{Grant: api.Grant{Within: map[string]json.RawMessage{"path": json.RawMessage(bound)}}}
		for arguments, want := range cases {
			if got := g.Covers(Call{Arguments: []byte(arguments)}); got != want {
				t.Errorf("%s within %s: %v", arguments, bound, got)
			}
		}
	}
}

func TestTheFolderThatIsOfferedHoldsThePath(t *testing.T) {
	for path, want := range map[string]string{
		"/home/notes/a.txt": "/home/notes", "/home/a/a/": "/home/a", `C:\notes\a`: `C:\notes`, "/a": "", "notes/a": "", "/a/../b": "",
	} {
		if got, _ := folderOf(wire.Trusted(wire.String(path))); got != want {
			t.Errorf("the folder of %s is %q", path, got)
		}
	}
}
