package config

import (
	"strings"
	"testing"
	"time"
)

const corpIssuer = "oidc: [{name: corp, issuer: 'https://a', audience: x}]"

func TestManagedKeysAreAWayToSignIn(t *testing.T) {
	absent := load(t, "").Auth
	equal(t, "the defaults", absent.ManagedKeys, ManagedKeys{MaxTTL: 90 * 24 * time.Hour})
	equal(t, "enabled, with no section", absent.Enabled(), false)
	for _, text := range []string{"auth: {managed_keys: {}}", "listen: 0.0.0.0:80\nauth: {managed_keys: {max_ttl: 1h}}"} {
		equal(t, "anonymous, with "+text, load(t, text).Auth.Anonymous, false)
	}
	equal(t, "enabled, beside anonymous", load(t, "auth: {anonymous: true, managed_keys: {}}").Auth.Enabled(), true)
}

func TestNamesThatOnlyManagedKeysHave(t *testing.T) {
	const rule = "}\nrules: [{who: 'group:robots', action: allow}]"
	const listed = "managed_keys: {names: 'group:robots'}"
	for _, c := range []struct{ auth, failure, warning string }{
		{auth: corpIssuer + rule, failure: "list it in auth.managed_keys.names"},
		{auth: corpIssuer + ", managed_keys: {}" + rule, warning: "written like group:corp/robots"},
		{auth: "managed_keys: {}" + rule, warning: "list it in auth.managed_keys.names"},
		{auth: corpIssuer + ", " + listed + rule},
		{auth: listed + rule},
		{auth: corpIssuer + ", admins: 'group:robots', " + listed + "}", failure: "auth.admins.0: can be nobody"},
		{auth: "admins: 'group:robots', " + listed + "}", warning: "auth.admins.0: is nobody"},
		{auth: "managed_keys: {names: robots}}", failure: "must be user:NAME or group:NAME"},
		{auth: corpIssuer + ", managed_keys: {names: 'user:corp/bob'}}", failure: "no managed key can have it"},
		{auth: "managed_keys: {self_service: true}}", warning: "serves nobody"},
		{auth: "managed_keys: {max_ttl: 0}}", failure: "max_ttl"},
	} {
		cfg, err := Load(write(t, "auth: {"+c.auth))
		if (err != nil) != (c.failure != "") || (err != nil && !strings.Contains(err.Error(), c.failure)) {
			t.Errorf("%s: %v, want %q", c.auth, err, c.failure)
		}
		if err != nil {
			continue
		}
		if got := strings.Join(cfg.Warnings, "\n"); (got == "") != (c.warning == "") || !strings.Contains(got, c.warning) {
			t.Errorf("%s: warned %q, want %q", c.auth, got, c.warning)
		}
	}
}
