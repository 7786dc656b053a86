package gateway_test

import (
	"crypto/rand"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/revocations"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

func TestAReplacedRefreshTokenWorksOnlyWithinTheGrace(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "")
	app := r.newApp()
	first := app.signIn("alice")
	latest := app.refresh(app.refresh(app.refresh(first.Refresh).Refresh).Refresh)
	equal(t, "the token has rotated", latest.Refresh != first.Refresh && latest.Refresh != "", true)
	equal(t, "what a token from three refreshes ago gets", app.refresh(first.Refresh).Refresh, latest.Refresh)

	equal(t, "the reload", r.reload(keySignIn, "refresh_grace: 0"), nil)
	equal(t, "a forged earlier token", app.refresh(first.Refresh+"x").outcome(), "400 invalid_grant")
	equal(t, "the access token", r.listAt(latest.Access).Status, http.StatusOK)
	equal(t, "reuse after the grace", app.refresh(first.Refresh).outcome(), "400 invalid_grant")
	equal(t, "the newest refresh token after that", app.refresh(latest.Refresh).outcome(), "400 invalid_grant")
	equal(t, "the access token after that", r.listAt(latest.Access).Status, http.StatusUnauthorized)
}

func TestTwentyRacingRefreshesOverThreeReplicasLeaveTheClientSignedIn(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{}) // whose own refresh tokens work once
	all := startCluster(t, "%s", p.config("", ""))
	app := all.rigs[0].newApp()
	on := func(i int) oauthApp { return oauthApp{t, all.rigs[i%3].front.URL, app.id} }
	first := on(1).redeem(app.code("alice"))
	var answers [20]tokens
	var race sync.WaitGroup
	for i := range answers {
		race.Go(func() { answers[i] = on(i).refresh(first.Refresh) })
	}
	race.Wait()
	for i, answer := range answers {
		equal(t, "a refresh", answer.outcome(), "200 tokens")
		equal(t, "its refresh token", answer.Refresh, answers[0].Refresh)
		equal(t, "its access token at another replica", all.rigs[(i+1)%3].listAt(answer.Access).Status, http.StatusOK)
	}
	equal(t, "refreshes at the provider", len(p.Requests("refresh_token")), 1)
	last, revoked := on(2).refresh(answers[0].Refresh), app.signIn("bob")
	equal(t, "the next refresh", last.outcome(), "200 tokens")

	equal(t, "a revocation", on(0).revoke(revoked.Refresh).outcome(), "200")
	mcptest.Eventually(t, "another replica refuses the token", func() bool {
		return all.rigs[2].listAt(revoked.Access).Status == http.StatusUnauthorized
	})
	all.valkey.Stop()
	equal(t, "a token's first use at a replica, with the store down", all.rigs[0].listAt(last.Access).Status, http.StatusOK)
	equal(t, "a refresh with the store down", on(0).refresh(last.Refresh).outcome(), "503 temporarily_unavailable")
}

func TestEachRefreshChecksTheUserAndTheirGroupsAgain(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]func(group string) quirks{
		"by ID token": func(group string) quirks { return quirks{claims: inGroups(group)} },
		"by userinfo": func(group string) quirks {
			return quirks{omit: "id_token", userInfo: `{"sub":"alice","groups":["` + group + `"]}`}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCompanyProvider(t, quirks{claims: inGroups("eng")})
			r := start(t, "%sviews: {eng: {who: 'group:eng'}}", p.config(`require: '!("left" in caller.groups)'`, ""))
			app := r.newApp()
			first := app.signIn("alice")
			equal(t, "her group's view", r.listAt(first.Access, "/eng").Status, http.StatusOK)
			p.set(later("sales"))
			second := app.refresh(first.Refresh)
			equal(t, "that view after she has moved", r.listAt(second.Access, "/eng").Status, http.StatusForbidden)
			p.set(later("left"))
			equal(t, "a refresh after she has left", app.refresh(second.Refresh).outcome(), "400 invalid_grant")
			equal(t, "her last token", r.listAt(second.Access).Status, http.StatusUnauthorized)
			p.set(quirks{claims: inGroups("left")})
			page := app.allow(appBrowser(t, "alice"))
			equal(t, "a new sign-in", page.Status, http.StatusForbidden)
			contains(t, "its page", page.Body, "auth.oidc[].require", "error=access_denied")
		})
	}
}

func TestAProvidersOutageKeepsTheSignInAndItsRefusalEndsIt(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{})
	r := start(t, "%s", p.config("", ""))
	app := r.newApp()
	token := app.signIn("alice").Refresh
	for _, outage := range []quirks{
		{tokenError: "down", tokenStatus: 502}, {tokenError: "slow_down", tokenStatus: 429}, {tokenError: "invalid_client", tokenStatus: 401},
		{tokenError: "unauthorized_client", tokenStatus: 401}, {tokenError: "invalid_request"},
	} {
		p.set(outage)
		equal(t, outage.tokenError, app.refresh(token).outcome(), "503 temporarily_unavailable")
	}
	p.set(quirks{})
	equal(t, "after the outage", app.refresh(token).outcome(), "200 tokens")
	for name, end := range map[string]quirks{
		"invalid_grant":        {tokenError: "invalid_grant"},
		"unauthorized_client":  {tokenError: "unauthorized_client"},
		"interaction_required": {tokenError: "interaction_required"},
		"another's ID token":   {claims: map[string]any{"sub": "bob"}},
		"another's userinfo":   {omit: "id_token", userInfo: `{"sub":"bob"}`},
	} {
		p.set(quirks{})
		signedIn := app.signIn("alice")
		p.set(end)
		equal(t, name, app.refresh(signedIn.Refresh).outcome(), "400 invalid_grant")
		equal(t, "the token after "+name, r.listAt(signedIn.Access).Status, http.StatusUnauthorized)
	}
}

func TestClaimsThatCannotBeCheckedAgainLastForClaimsTTL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		atSignIn, later quirks
		want            string
	}{
		"no refresh token":        {quirks{omit: "refresh_token"}, quirks{}, "400 invalid_grant"},
		"userinfo with no groups": {quirks{claims: inGroups("eng")}, quirks{omit: "id_token", userInfo: `{"sub":"alice"}`}, "400 invalid_grant"},
		"userinfo with groups":    {quirks{claims: inGroups("eng")}, quirks{omit: "id_token", userInfo: `{"sub":"alice","groups":[]}`}, "200 tokens"},
		"a new ID token":          {quirks{}, quirks{}, "200 tokens"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCompanyProvider(t, c.atSignIn)
			r := start(t, "%s", p.config("", "claims_ttl: 10m"))
			app := r.newApp()
			signedIn := app.signIn("alice")
			equal(t, "the token lasts no longer than the claims", signedIn.ExpiresIn <= 600, true)
			p.set(c.later)
			signedIn = app.refresh(signedIn.Refresh)
			equal(t, "an early refresh", signedIn.outcome(), "200 tokens")
			equal(t, "the reload", r.reload("%s", p.config("", "claims_ttl: 1")), nil)
			time.Sleep(time.Second)
			equal(t, "a late refresh", app.refresh(signedIn.Refresh).outcome(), c.want)
		})
	}
}

func TestOfflineAccessIsAskedForUnlessTheProviderRefusesIt(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{})
	app, b := start(t, "%s", p.config("", "")).newApp(), appBrowser(t, "alice")
	b.StopAt = "/authorize"
	asked := answerIn(app.allow(b))
	equal(t, "the scope and the prompt", asked.Get("scope")+asked.Get("prompt"), "openid offline_access")
	p.set(quirks{refuseOffline: true})
	equal(t, "a sign-in where it is refused", app.signIn("alice").outcome(), "200 tokens")
}

func TestASignInMustHaveTheRequiredScopes(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{claims: map[string]any{"roles": []string{"mcp"}}})
	app := start(t, "%s", p.config("required_scopes: [mcp]", "")).newApp()
	signedIn := app.signIn("alice")
	p.set(quirks{})
	equal(t, "a refresh without the role", app.refresh(signedIn.Refresh).outcome(), "400 invalid_grant")
	contains(t, "a sign-in without it", app.allow(appBrowser(t, "alice")).Body, "required_scopes")
}

func TestTokenExchangeSendsTheProvidersLiveToken(t *testing.T) {
	t.Parallel()
	p, up := newCompanyProvider(t, quirks{lifetime: 300}), mcptest.Start(t, "http", options{})
	r := start(t, "%s", p.config("", ""))
	app := r.newApp()
	earlier := app.signIn("alice")
	equal(t, "the reload", r.reload("%smcp_servers: {up: {%s, oauth: {grant: token_exchange, client_id: gateway, token_url: %s/token}}}",
		p.config("", ""), up.Config, p.URL), nil)
	equal(t, "a token from before", r.listAt(earlier.Access).Status, http.StatusUnauthorized)
	signedIn := app.refresh(earlier.Refresh)
	equal(t, "the token lasts no longer than the provider's", signedIn.ExpiresIn <= 300, true)
	r.listAt(signedIn.Access)
	mcptest.Eventually(t, "an exchange", func() bool { return len(p.Requests("token-exchange")) > 0 })
	equal(t, "the exchanged token's holder", p.Holder(bearer(p.Requests("token-exchange")[0].Get("subject_token"))).Subject, "alice")
}

func TestAUserInManyGroupsGetsAShortToken(t *testing.T) {
	t.Parallel()
	groups := []string{"eng"}
	for range 200 {
		groups = append(groups, rand.Text())
	}
	r := start(t, "%sviews: {eng: {who: 'group:eng'}}", newCompanyProvider(t, quirks{claims: inGroups(groups...)}).config("", ""))
	token := r.newApp().signIn("alice").Access
	equal(t, "the token is short", len(token) < 1024, true)
	equal(t, "her group's view", r.listAt(token, "/eng").Status, http.StatusOK)
}

func TestASignInAndItsClientOutlastARotationOfTheSecretKeys(t *testing.T) {
	t.Parallel()
	config := newCompanyProvider(t, quirks{}).config("", "") + "secret_keys: [%s]"
	older, newer := strings.Repeat("a", 32), strings.Repeat("b", 32)
	r := start(t, config, older)
	app := r.newApp()
	signedIn := app.signIn("alice")
	equal(t, "the first reload", r.reload(config, newer+","+older), nil)
	equal(t, "the token under both keys", r.listAt(signedIn.Access).Status, http.StatusOK)
	equal(t, "the second reload", r.reload(config, newer), nil)
	equal(t, "the token once its key is gone", r.listAt(signedIn.Access).Status, http.StatusUnauthorized)
	equal(t, "the refreshed token", r.listAt(app.refresh(signedIn.Refresh).Access).Status, http.StatusOK)
	equal(t, "a new sign-in of the same client", app.signIn("alice").outcome(), "200 tokens")
}

func TestIssuedTokensExpire(t *testing.T) {
	t.Parallel()
	r := start(t, keySignIn, "access_token_ttl: 1, refresh_token_ttl: 1")
	app := r.newApp()
	signedIn := app.signIn("alice")
	mcptest.Eventually(t, "the access token expires", func() bool { return r.listAt(signedIn.Access).Status == http.StatusUnauthorized })
	time.Sleep(10 * time.Millisecond) // the refresh token's life began a moment later
	equal(t, "the refresh token", app.refresh(signedIn.Refresh).outcome(), "400 invalid_grant")
}

func TestARevokedUsersCodeAndRefreshTokenGetNothing(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{})
	r := start(t, "%s", p.config("", ""))
	app := r.newApp()
	signedIn, code := app.signIn("alice"), app.code("alice")
	r.stop()
	db, err := store.OpenBolt(filepath.Join(filepath.Dir(r.path), "state"), func(string, time.Duration, error) {}, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the revocation", revocations.NewList(db, func() {}).Add(revocations.OfUser(p.URL, "alice")), nil)
	equal(t, "closing the store", db.Close(), nil)
	r.run()
	app.base = r.front.URL
	contains(t, "her refresh", app.refresh(signedIn.Refresh).Description, "the sign-in was revoked")
	contains(t, "her code", app.redeem(code).Description, "the sign-in was revoked")
	equal(t, "a later sign-in", r.listAt(app.signIn("alice").Access).Status, http.StatusOK)
}

func TestGroupsThatOnlyUserInfoHasCountAtSignInAndAtEachRefresh(t *testing.T) {
	t.Parallel()
	p := newCompanyProvider(t, quirks{userInfo: `{"sub":"alice","groups":["eng"]}`})
	r := start(t, "%sviews: {eng: {who: 'group:eng'}}", p.config("", ""))
	app := r.newApp()
	signedIn := app.signIn("alice")
	equal(t, "her group's view", r.listAt(signedIn.Access, "/eng").Status, http.StatusOK)
	signedIn = app.refresh(signedIn.Refresh)
	equal(t, "after a refresh", r.listAt(signedIn.Access, "/eng").Status, http.StatusOK)
	p.set(quirks{userInfo: `{"sub":"alice"}`})
	equal(t, "once she has left", r.listAt(app.refresh(signedIn.Refresh).Access, "/eng").Status, http.StatusForbidden)
}
