package config_test

import (
	"regexp"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestIdentityFollowsTheSystemAndNotItsSecrets(t *testing.T) {
	const child, web = "command: x, ", "url: 'https://a.test/mcp', "
	// Each entry is loaded with VALUE as one text and then the other: written out, or as the variables and the file.
	for _, c := range []struct {
		entry, before, after string
		same                 bool
	}{
		{child + "env: {DB: '${VALUE}'}", "staging", "production", false},
		{child + "env: {CASSANDRA_KEYSPACE: '${VALUE}'}", "staging", "production", false},
		{child + "env: {DB_DSN: 'host=${VALUE} password=a-secret'}", "staging", "production", false},
		{child + "env: {GOOGLE_APPLICATION_CREDENTIALS: '/etc/${VALUE}.json'}", "staging", "production", false},
		{child + "env: {DB: '${file:value}'}", "pg://u:password1@staging/x", "pg://u:password1@production/x", false},
		{child + "args: [--keyspace, '${VALUE}']", "staging", "production", false},
		{child + "inherit_env: ['VAL*']", "staging", "production", false},
		{"url: 'https://a.test/orders-database-${VALUE}'", "staging", "production", false},
		{"url: 'https://a.test/?db=${VALUE}'", "staging1", "production1", false},
		{"url: 'https://a.test/?project_ref=${VALUE}'", "abcdefghijklmnopqrst", "tsrqponmlkjihgfedcba", false},
		{web + "headers: {X-Env: VALUE}", "staging-eu-1", "production-eu-1", false},
		{web + "headers: {X-Tenant: VALUE}", "0b6a7c1e-1111-4222-8333-444455556666", "9f6a7c1e-1111-4222-8333-444455556666", false},
		{web + "oauth: {client_id: VALUE}", "staging", "production", false},

		{child + "env: {GITHUB_TOKEN: VALUE}", "first-secret", "second-secret", true},
		{child + "env: {AWS_SECRET_ACCESS_KEY: VALUE}", "/first/secret", "second/secret", true},
		{child + "env: {X: '${MY_SECRET}'}", "first-secret", "second-secret", true},
		{child + "env: {X: '${file:value}'}", "first-secret", "second-secret", true},
		{child + "env: {DB: '${file:value}'}", "pg://u:password1@staging/x", "pg://u:password2@staging/x", true},
		{child + "env: {DB_DSN: 'host=staging password=VALUE'}", "first-secret", "second-secret", true},
		{child + "args: [--apiKey, VALUE, --token=VALUE]", "first-secret", "second-secret", true},
		{child + "args: [--header, 'Authorization: Bearer VALUE']", "first-secret", "second-secret", true},
		{child + "inherit_env: [MY_SECRET, '*']", "first-secret", "second-secret", true},
		{"url: 'https://u:VALUE@a.test/?api_key=VALUE'", "first-secret", "second-secret", true},
		{"url: 'https://a.test/${MY_SECRET}/mcp'", "first-secret", "second-secret", true},
		{"url: 'https://a.test/?k=VALUE'", "a81bc7d0e5f34962", "c93de1a4b7f05826", true},
		{web + "headers: {X-Custom: VALUE}", "a81bc7d0e5f34962", "c93de1a4b7f05826", true},
		{web + "headers: {X-Custom: '${VALUE}'}", "first-secret", "second-secret", true},
		{web + "oauth: {client_id: c, client_secret: VALUE}", "first-secret", "second-secret", true},
		{web + "prefix: VALUE", "one", "two", true},
	} {
		dir := t.TempDir()
		identity := func(value string) string {
			t.Setenv("VALUE", value)
			t.Setenv("MY_SECRET", value)
			mcptest.WriteFile(t, dir, "value", value)
			entry := literalValue.ReplaceAllString(c.entry, "${1}"+value)
			cfg, err := config.Load(mcptest.WriteFile(t, dir, "config.yaml", "data_dir: state\nmcp_servers: {up: {"+entry+"}}"))
			if err != nil {
				t.Fatal(err)
			}
			return cfg.Servers["up"].Identity()
		}
		if same := identity(c.before) == identity(c.after); same != c.same {
			t.Errorf("%s, from %s to %s: the same upstream is %v", c.entry, c.before, c.after, same)
		}
	}
}

var literalValue = regexp.MustCompile(`([^{])VALUE`)
