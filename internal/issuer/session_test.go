package issuer

import (
	"net/url"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
)

func TestGoogleIsAskedForARefreshTokenInItsOwnWay(t *testing.T) {
	const google = "https://accounts.google.com"
	is := New(config.Issuer{Issuer: google}, config.ConsoleLogin{Issuer: google, ClientID: "gateway"}, nil)
	// With its metadata at hand, the provider is not contacted.
	is.latest.Store(&fetch{metadata: metadata{AuthorizationURL: "https://id.test/auth", TokenURL: "https://id.test/token"}})
	address, err := is.SessionURL(t.Context(), "https://mcp.test/oauth/callback", "state", "verifier", true)
	if err != nil {
		t.Fatal(err)
	}
	u, _ := url.Parse(address)
	for name, want := range map[string]string{"access_type": "offline", "prompt": "consent", "scope": "openid"} {
		if got := u.Query().Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
