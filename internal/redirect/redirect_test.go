package redirect

import "testing"

func TestWhatMatchesARegisteredURI(t *testing.T) {
	for _, c := range []struct {
		registered, uri string
		want            bool
	}{
		{"http://localhost/callback", "http://localhost:51234/callback", true},
		{"http://127.0.0.1:33418/", "http://127.0.0.1:4000/", true},
		{"http://[::1]/callback", "http://[::1]:4000/callback", true},
		{"https://claude.ai/api/mcp/auth_callback", "https://claude.ai/api/mcp/auth_callback", true},
		{"cursor://anysphere.cursor-mcp/oauth/callback", "cursor://anysphere.cursor-mcp/oauth/callback", true},
		{"com.example.app:/callback", "com.example.app:/callback", true},
		{"https://vscode.dev/redirect", "https://vscode.dev:8443/redirect", false},
		{"http://localhost/callback", "http://localhost:1/callback/more", false},
		{"http://localhost/callback", "http://localhost:1@other.test/callback", false},
		{"http://other.test/callback", "http://other.test/callback", false},
		{"https://app.test/#a", "https://app.test/#a", false},
		{`https://app.test\.other.test/`, `https://app.test\.other.test/`, false},
		{"JavaScript://app.test/", "JavaScript://app.test/", false},
	} {
		if got := Matches(c.registered, c.uri); got != c.want {
			t.Errorf("Matches(%q, %q) = %v", c.registered, c.uri, got)
		}
	}
}

func TestAPatternAllowsOnlyItsOwnHostAndPath(t *testing.T) {
	patterns := []string{"https://app.test/oauth/*", "http://localhost/*"}
	for uri, want := range map[string]bool{
		"https://app.test/oauth/a/b":        true,
		"http://localhost:4000/callback":    true,
		"https://app.test/other":            false,
		"https://app.test/oauth/%2e%2e/x":   false,
		"https://app.test.other.test/oauth": false,
	} {
		if got := Allowed(patterns, uri); got != want {
			t.Errorf("Allowed(%q) = %v", uri, got)
		}
	}
}
