package config

import (
	"strings"
	"testing"
)

func TestMistakesInAnIssuerAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"issuer: corp": "must be a URL",
		"issuer: key, jwks_url: 'https://a/keys'":                          "must be the iss",
		"issuer: 'https://a', jwks_url: 'https://a/keys', jwks_file: keys": "give one",
		"issuer: 'https://a', ca_file: missing.pem":                        "cannot be read",
		"issuer: 'https://a', require: 'caller.claims.hd =='":              "not a CEL condition",
		"issuer: 'https://a', require: ''":                                 "not a CEL condition",
		"issuer: 'https://a', require: 'args.x == 1'":                      "and not args",
		`issuer: 'https://a', required_scopes: ['a"b']`:                    "not a scope",
	} {
		_, err := Load(write(t, "auth: {oidc: [{audience: x, "+keys+"}]}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", keys, err, want)
		}
	}
}
