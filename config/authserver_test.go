package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheAuthorizationServerNeedsRequireWhereAnyoneCanHaveAnAccount(t *testing.T) {
	const text = `public_url: https://mcp.test
auth: {oidc: [{issuer: %q, %s}], console_login: {issuer: %[1]q, client_id: c}, authorization_server: {enabled: %[3]t}}`
	for issuer, open := range map[string]bool{
		"https://accounts.google.com": true, "https://GitLab.com/": true, "https://gitea.com": true,
		"https://codeberg.org": true, "https://appleid.apple.com": true,
		"https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0": true,
		"https://login.microsoftonline.com/11111111-2222-3333-4444-555555555555/v2.0": false,
		"https://gitlab.example.com": false,
	} {
		_, err := Load(write(t, fmt.Sprintf(text, issuer, "", true)))
		equal(t, issuer+" needs require", strings.Contains(fmt.Sprint(err), "needs require"), open)
		load(t, fmt.Sprintf(text, issuer, `require: 'caller.claims.hd == "a.test"'`, true))
		load(t, fmt.Sprintf(text, issuer, "", false))
	}
}

func TestMistakesInTheAuthorizationServerAreNamed(t *testing.T) {
	const withKey = "auth: {api_keys: [{subject: a, key: a-key-that-is-long-enough-0123456789}], authorization_server: {%s}}"
	on := func(keys string) string { return fmt.Sprintf(withKey, "enabled: true, "+keys) }
	for text, want := range map[string]string{
		"auth: {authorization_server: {enabled: true}}":                    "gives nobody a way to sign in",
		on("clients: [{client_id: a}]"):                                    "redirect_uris",
		on("clients: [{redirect_uris: ['https://a.test/']}]"):              "client_id",
		on("clients: [{client_id: a, redirect_uris: ['http://a.test/']}]"): "must be https",
		on("allowed_redirects: ['https://*.a.test/']"):                     "only at the end",
		on("refresh_token_ttl: 5m"):                                        "before its first refresh",
		on("") + "\npublic_url: http://mcp.test":                           "is not https",
		fmt.Sprintf(withKey, "refresh_grace: 1m"):                          "is ignored",
		strings.Replace(on(""), "auth: {", "auth: {anonymous: true, ", 1):  "prompts no client",
	} {
		cfg, err := Load(write(t, text))
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(cfg.Warnings)
		}
		if !strings.Contains(said, want) {
			t.Errorf("%s: got %s, want %q", text, said, want)
		}
	}
}
