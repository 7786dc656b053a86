package config

import (
	"strings"
	"testing"
)

const (
	twoServers = "mcp_servers: {up: {url: 'https://a'}, github: {url: 'https://b', tools: {prompts: false}}}\n"
	twoKeys    = "api_keys: [{subject: alice, key: a, groups: eng}, {subject: bob, key: b}]"
	withKeys   = twoServers + "auth: {" + twoKeys + "}\n"
	withGuests = twoServers + "auth: {anonymous: true, " + twoKeys + "}\n"
	withIssuer = twoServers + "auth: {oidc: [{issuer: 'https://id', audience: x}]}\n"
)

func denying(target string) string {
	return twoServers + "rules: [{match: '" + target + "', action: deny}, {action: allow}]"
}

func urlWith(keys string) string   { return "mcp_servers: {up: {url: 'https://a', " + keys + "}}" }
func childWith(keys string) string { return "mcp_servers: {up: {command: run, " + keys + "}}" }
func oauthWith(keys string) string { return urlWith("oauth: {" + keys + "}") }
func overriding(entries string) string {
	return urlWith("tools: {exclude: gone, overrides: {" + entries + "}}")
}

func TestASettingThatCannotTakeEffectGetsOneWarning(t *testing.T) {
	const machine = "grant: client_credentials, client_id: c, client_secret: s, "
	for _, c := range []struct{ text, want string }{
		{denying("delete_*"), "rules.0.match.0: matches nothing, because no server's name starts"},
		{"mcp_servers: {a: {command: x, pool: {idle_connection_timeout: 9}}}", "idle_connection_timeout: is ignored"},
		{denying("up__*"), "no server's name starts"},
		{denying("gihub*/tools/x"), "no server's name starts"},
		{denying("*/tool/x"), "misspelt kind"},
		{denying("*/Prompts/x"), "misspelt kind"},
		{denying("*/tools/up__x"), "the name that clients see"},
		{denying("*up__x"), "the name that clients see"},
		{denying("up/resources/up+file:///a"), "the URI that clients see"},
		{denying("up/tools/"), "ends before the name"},
		{denying("up/*, github/*"), "is one target"},
		{denying("up/tools/delete_?"), "only * is special"},
		{denying("*/prompts/[ab]*"), "only * is special"},
		{denying("github/prompts/x"), "tools.prompts is false"},
		{twoServers + "rate_limits: [{match: 'delete_*', rate: 1/s}]", "rate_limits.0.match.0: matches nothing"},
		{twoServers + "views: {v: {exclude: 'delete_*'}}", "views.v.exclude.0: matches nothing"},
		{twoServers + "views: {v: {include: up/tools/a, exclude: 'up/*'}}", "views.v.include.0: shows nothing"},
		{"views: {v: {include: }}", "views.v.include: is empty"},
		{"views: {v: {who: []}}", "views.v.who: is empty"},

		{twoServers + "rules: [{action: allow}, {match: up/tools/x, action: deny}]", "rules.1: never applies, because rules.0"},
		{
			twoServers + "rules: [{match: 'up/*', action: allow}, {match: ['github/*', 'up/tools/x*'], action: approve}, {action: allow}]",
			"rules.1.match.1: never applies",
		},
		{twoServers + "rules: [{action: allow}, {action: approve}]", "gates nothing"},
		{twoServers + "rules: [{action: deny}, {match: 'up/*', action: allow}]", "rules.1: never applies"},
		{twoServers + "rules: [{action: allow}, {when: 'args.n < 5', action: allow}]", "rules.1: never applies"},
		{withKeys + "rules: [{who: 'group:eng', action: allow}, {who: 'user:alice', action: deny}]", "rules.1: never applies"},
		{withKeys + "rules: [{who: 'user:alcie', action: deny}, {action: allow}]", "rules.0.who.0: is nobody"},
		{withKeys + "views: {v: {who: 'group:alice'}}", "views.v.who.0: is nobody"},
		{"auth: {admins: 'user:a'}", "auth.admins.0: is nobody"},
		{urlWith("trust: untrusted, approval: {approvers: 'group:a'}"), "approvers.0: is nobody"},
		{withGuests + "rules: [{who: 'user:bob', match: '*/tools/x', action: deny}, {match: 'up/*', action: allow}]", "no credential"},
		{withGuests + "rules: [{who: 'group:eng', action: approve}, {action: allow}]", "rules.0.who: can be avoided"},

		{"rules: [{when: , action: allow}]", "rules.0.when: has no value"},
		{urlWith("trust: "), "trust: has no value"},
		{urlWith("trust: untrusted, approval: {by: }"), "approval.by: has no value"},
		{overriding("a: {name: b, approval: }"), "a.approval: has no value"},
		{urlWith("sampling: {allowed_models: []}"), "allows any model"},
		{`{"mcpServers": {}, "rules": null}`, "rules: is null"},

		{urlWith("approval: {by: approver}"), "approval.by: is ignored, because no call"},
		{urlWith("trust: read_only, approval: {wait: 1}"), "approval.wait: is ignored"},
		{twoServers + "approval_webhook: {url: 'https://hook'}", "approval_webhook.url: is never called"},
		{overriding("a: "), "overrides.a: sets nothing"},
		{overriding("gone: {name: b}"), "overrides.gone: is for a tool that"},
		{overriding("a: {approval: never}"), "has no gate to lift"},
		{overriding("'*': {approval: always}, 'get_*': {approval: never}"), "get_*.approval: always loses"},
		{overriding("'*': {read_only: false}, 'get_?': {read_only: true}"), "get_?.read_only: always loses"},

		{urlWith("idle_timeout_seconds: 5"), "up.idle_timeout_seconds: is ignored for a url"},
		{urlWith("lifecycle: {max_lifetime_seconds: 5}"), "lifecycle.max_lifetime_seconds: is ignored for a url"},
		{urlWith("allow_suspicious: true"), "allow_suspicious: is ignored for a url"},
		{urlWith("strict_redirect_headers: false"), "cannot be turned off"},
		{urlWith("keepalive_interval: 0"), "keepalive_interval: is taken as 5 seconds"},
		{urlWith("sampling: {enabled: false, model: m}"), "sampling.model: is ignored"},
		{urlWith("elicitation: {enabled: false, timeout: 5}"), "elicitation.timeout: is ignored"},
		{urlWith("pool: {max_queued: 0, queue_timeout: 5}"), "queue_timeout: is ignored"},
		{urlWith("pool: {max_queued: 5, queue_timeout: 0}"), "max_queued: is ignored"},
		{childWith("skip_preflight: true"), "skip_preflight: is ignored for a command"},
		{childWith("idle_timeout_seconds: 0, lifecycle: {idle_timeout_seconds: 5}"), "is also set under lifecycle"},
		{childWith("inherit_env: [A, '[z-a]']"), "inherit_env.1: is not a valid pattern"},
		{childWith("inherit_env: MCP_GATEWAY_TOKEN"), "never inherited"},
		{childWith("inherit_env: A=b"), "names no variable"},
		{"mcp_servers: {up: {url: 'http://a', ssl_verify: ca.pem}}", "ssl_verify: is not used over http"},
		{"mcp_servers: {up: {url: 'http://a', client_cert: c.pem}}", "client_cert: is not used over http"},

		{urlWith("headers: {X-U: a}, identity_header: {name: x-u, value_from: subject}"), "identity_header.0: is never sent"},
		{urlWith("headers: {X-U: a}, forward_headers: x-u"), "forward_headers.0: is never sent, because headers.X-U"},
		{urlWith("identity_header: {name: x-u, value_from: email, value: a}"), "value: is ignored"},
		{urlWith("identity_header: {name: x-u, value_from: claim, value: a}"), "only an issuer's tokens have claims"},
		{"mcp_servers: {up: {url: 'https://u:p@a', headers: {Authorization: x}}}", "user and password are ignored"},
		{"mcp_servers: {up: {url: 'https://u:p@a', auth: oauth}}", "in place of the OAuth token"},
		{"mcp_servers: {up: {url: 'https://u:p@a', identity_header: {name: Authorization, value_from: jwt}}}", "is never sent"},

		{urlWith("auth: none, oauth: {client_id: c}"), "oauth: is ignored, because auth is none"},
		{oauthWith("redirect_host: localhost"), "is ignored without redirect_port"},
		{oauthWith("redirect_uri: 'https://a/cb', redirect_port: 7"), "redirect_port: is ignored, because redirect_uri"},
		{oauthWith(machine + "authorize_url: 'https://a'"), "authorize_url: is ignored, because the grant"},
		{oauthWith(machine + "token_url: 'https://a', allow_private: true"), "allow_private: is ignored"},
		{oauthWith(machine + "private_key: '-----BEGIN'"), "client_secret: is ignored"},
		{oauthWith(machine + "private_key: '-----BEGIN', token_endpoint_auth_method: client_secret_post"), "private_key: is ignored"},
		{oauthWith("client_id: c, client_name: n"), "client_name: is ignored"},
		{oauthWith("client_id: c, client_metadata_url: 'https://a'"), "client_metadata_url: is ignored"},
		{oauthWith("grant: token_exchange, client_id: c"), "has no token to exchange"},

		{"store: {prefix: a}", "store.prefix: is ignored without store.url"},
		{"auth: {console_login: {scopes: email}}", "console_login.scopes: is ignored"},
		{"malware_check: {url: 'https://a'}", "malware_check.url: is ignored"},
		{"allowed_hosts: [a, '[z-a]']", "allowed_hosts.1: is not a valid pattern"},
	} {
		if got := load(t, c.text).Warnings; len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("%s\ngot %q, want one with %q", c.text, got, c.want)
		}
	}
}

func TestAVariableForSectionsGetsAWarning(t *testing.T) {
	t.Setenv("MCP_GATEWAY_RULES", "[{action: deny}]")
	mentions(t, load(t, "").Warnings, "MCP_GATEWAY_RULES: is ignored")
}

func TestSettingsThatTakeEffectGetNoWarning(t *testing.T) {
	for _, text := range []string{
		denying("git*/tools/delete_*"), denying("*delete*"), denying("*/secrets/*"), denying("*/pools/*"), denying("*/tool*/x"),
		denying("up/resources/https://[::1]/a?b=c,d"), denying("up/tools/up__x"),
		twoServers + "rules: [{when: 'args.n < 5', action: allow}, {action: deny}]",
		twoServers + "rules: [{match: 'up/tools/a*', action: allow}, {match: 'up/tools/*', action: deny}]",
		withKeys + "rules: [{who: 'group:eng', action: allow}, {who: ['user:alice', 'user:bob'], action: deny}]",
		withKeys + "rules: [{who: ['user:anonymous', 'user:mcp-gateway', 'user:bob'], action: deny}, {action: allow}]",
		withIssuer + "rules: [{who: 'group:eng', action: allow}, {who: 'user:alice', action: deny}]",
		withGuests + "rules: [{who: ['user:bob', 'user:anonymous'], action: deny}, {action: allow}]",
		withGuests + "rules: [{who: 'user:bob', action: deny}, {who: 'group:eng', action: allow}]",
		withGuests + "rules: [{who: 'user:bob', match: 'up/*', action: deny}, {match: 'github/*', action: allow}]",
		withGuests + "rules: [{who: 'user:bob', action: deny}, {who: 'user:anonymous', action: deny}, {action: allow}]",
		urlWith("approval: {wait: 1}") + "\nrules: [{match: '*/tools/pay', action: approve}, {action: allow}]",
		urlWith("approval: {wait: 1}, tools: {overrides: {'a*': {approval: always}, ab: {approval: never}}}"),
		urlWith("allow_suspicious: false, idle_timeout_seconds: 0, strict_redirect_headers: true, ssl_verify: false"),
		urlWith("enabled: false, approval: {wait: 1}"),
		childWith("idle_timeout_seconds: 5, lifecycle: {max_lifetime_seconds: 9}, inherit_env: 'AWS_*'"),
		oauthWith("redirect_host: localhost, redirect_port: 7, client_name: n"),
		"mcp_servers: {up: {url: 'http://localhost', auth: oauth, ssl_verify: ca.pem}}",
		`{"mcpServers": {"a": {"url": "https://a", "trust": null, "oauth": {"clientId": "id", "callbackPort": 7000}}}}`,
	} {
		if got := load(t, text).Warnings; len(got) > 0 {
			t.Errorf("%s\ngot %q", text, got)
		}
	}
}

func TestAClientsEmptyListOfModelsGetsNoWarning(t *testing.T) {
	cfg := loadAs(t, ".hermes/config.yaml", urlWith("sampling: {allowed_models: []}"))
	equal(t, "warnings", cfg.Warnings, nil)
}
