package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOAuthSettingsThatCannotBeSafeAreRefused(t *testing.T) {
	cases := map[string]string{
		"grant: on_behalf_of, client_id: c, client_secret: s": "scope: is needed for on_behalf_of",
		"grant: on_behalf_of, client_id: c, scope: a":         "on_behalf_of needs a client_secret or a private_key",
		"issuer: id.example.com":                              "issuer: must be a URL",
		"authorize_params: {'state ': x}":                     "must be letters",
	}
	for name := range strings.FieldsSeq("state State code_challenge code_challenge_method code_verifier redirect_uri client_id " +
		"client_secret response_type response_mode request request_uri scope resource audience") {
		cases["authorize_params: {"+name+": ''}"] = name + ": cannot be set"
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	for keys, want := range cases {
		if err := os.WriteFile(path, []byte(oauthWith(keys)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", keys, err, want)
		}
	}
}

func TestOAuthSettingsThatAreUnsafeOrIdleGetOneWarning(t *testing.T) {
	const machine = "grant: client_credentials, client_id: c, client_secret: s, "
	const signedIn = "\nauth: {oidc: [{issuer: 'https://id', audience: x}]}"
	const onBehalf = "grant: on_behalf_of, client_id: c, client_secret: s, scope: a"
	for text, want := range map[string]string{
		"mcp_servers: {up: {url: 'http://a', auth: oauth}}":       "url: is not https",
		oauthWith("issuer: 'http://id'"):                          "issuer: is not https",
		oauthWith(machine + "token_url: 'http://id/token'"):       "token_url: is not https",
		oauthWith(machine + "key_id: k"):                          "key_id: is ignored",
		oauthWith(machine + "offline_access: false"):              "offline_access: is ignored",
		oauthWith(machine + "authorize_params: {a: b}"):           "authorize_params: is ignored",
		oauthWith("offline_access: false, scope: offline_access"): "offline_access: is ignored",
		oauthWith(onBehalf):                                       "has no token to exchange",
		oauthWith(onBehalf+", send_resource: true") + signedIn:    "send_resource: is ignored",
	} {
		if got := load(t, text).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s\ngot %q, want one with %q", text, got, want)
		}
	}
}

func TestAnotherIssuerMakesAnotherUpstream(t *testing.T) {
	identityOf := func(keys string) string { return load(t, oauthWith(keys)).Servers["up"].Identity() }
	if identityOf("issuer: 'https://a'") == identityOf("issuer: 'https://b'") {
		t.Error("two issuers give one identity")
	}
	equal(t, "with keys that only shape a login", identityOf("offline_access: false, authorize_params: {a: b}"), identityOf(""))
}
