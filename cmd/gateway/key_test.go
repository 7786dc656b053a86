//go:build unix

package main

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestKeysAreMadeListedAndRevokedWithTheirUser(t *testing.T) {
	t.Parallel()
	config := configFile(t, "auth: {api_keys: [{subject: team/ci, key: ci-key}], managed_keys: {self_service: true}}\nviews: {builds: {}}")
	g, env := mcptest.Serve(t, binary, config), mcptest.GatewayEnv(config)
	create := func(line string, parts ...string) (key, id string) {
		found := regexp.MustCompile(`(?m)^mcpgw_key_([^_]+)_\w+$`).FindStringSubmatch(expect(t, env, words(line), 0, parts...))
		return found[0], found[1]
	}
	expectStatus := func(key string, want int) {
		t.Helper()
		c := mcptest.Client{URL: g.URL + "/builds", Modern: true, Header: http.Header{"X-Api-Key": {key}}}.Connect(t)
		if got := c.Request("tools/list", "{}").Status; got != want {
			t.Errorf("status %d, want %d", got, want)
		}
	}
	expect(t, env, words("key list"), 0, "There are no managed keys.")
	key, id := create("key create bot --group robots --view builds --name nightly --expires-in 7d", "calls as bot at /mcp/builds")
	own, _ := create("key create --token ci-key", "calls as team/ci at /mcp until")
	expectStatus(key, http.StatusOK)
	expectStatus(own, http.StatusOK)
	expect(t, env, words("key list"), 0, id, "robots", "builds", "nightly", "team/ci")
	expect(t, env, words("key create bot --expires-in 1000d"), 1, "max_ttl")
	expect(t, env, words("key list --token "+own), 1, "only at /mcp")

	expect(t, env, words("key revoke missing "+id), 1, "no such key", "the key of bot is revoked")
	expectStatus(key, http.StatusUnauthorized)
	expect(t, env, words("users revoke team/ci"), 0, "managed keys: 1", "remove auth.api_keys.0")
	expectStatus(own, http.StatusUnauthorized)
}
