package config

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/loopback"
	"github.com/mcpgateway/mcp-gateway/internal/redirect"
)

// AuthorizationServer is the gateway's own OAuth server, at which any client can sign in.
type AuthorizationServer struct {
	// Enabled has people sign in by console_login, or without that by their API key.
	Enabled bool `koanf:"enabled"`
	// AccessTokenTTL is how long an access token lasts, and so how often the user is checked again.
	AccessTokenTTL time.Duration `koanf:"access_token_ttl" default:"1h" min:"1"`
	// RefreshTokenTTL is how long a sign-in lasts without a refresh.
	RefreshTokenTTL time.Duration `koanf:"refresh_token_ttl" default:"720h" min:"1"`
	// RefreshGrace is how long a refresh token still works after it was replaced.
	RefreshGrace time.Duration `koanf:"refresh_grace" default:"5m"`
	// ClaimsTTL is how long a sign-in lasts if the provider gives no means to check its claims again.
	ClaimsTTL time.Duration `koanf:"claims_ttl" default:"8h" min:"1"`
	// Clients are registered in advance.
	Clients []OAuthClient `koanf:"clients"`
	// AllowedRedirects, if not empty, holds the only redirect URIs that other clients may use.
	AllowedRedirects []string `koanf:"allowed_redirects"`
	// MetadataDocuments false is for a gateway that cannot fetch clients' metadata documents. Clients then register.
	MetadataDocuments bool `koanf:"metadata_documents" default:"true"`
}

// OAuthClient is a client that the authorization server knows in advance.
type OAuthClient struct {
	// ClientID is what the client sends.
	ClientID string `koanf:"client_id"`
	// ClientSecret, if set, must come with each of its token requests.
	ClientSecret string `koanf:"client_secret" secret:"true"`
	// ClientName is shown on the consent page, in place of ClientID.
	ClientName string `koanf:"client_name"`
	// RedirectURIs are where its codes may go. One on loopback stands for every port.
	RedirectURIs []string `koanf:"redirect_uris"`
}

func (r *reader) checkAuthorizationServer(cfg *Config) {
	auth, at := cfg.Auth, keyPath{"auth", "authorization_server"}
	server := auth.AuthorizationServer
	if !server.Enabled {
		if !r.written(at.with("enabled")) {
			r.warnIgnored(at, "is ignored, because the authorization server is off; set enabled: true, or remove it",
				"access_token_ttl", "refresh_token_ttl", "refresh_grace", "claims_ttl", "clients", "allowed_redirects",
				"metadata_documents")
		}
		return
	}
	if auth.ConsoleLogin.Issuer == "" && len(auth.APIKeys) == 0 {
		r.fail(at.with("enabled"), "gives nobody a way to sign in; set auth.console_login, or add auth.api_keys")
	}
	if auth.Anonymous && !auth.Implied {
		r.warn(at.with("enabled"), "prompts no client to sign in, because auth.anonymous admits them without")
	}
	if public, err := url.Parse(cfg.PublicURL); err == nil && public.Scheme == "http" && !loopback.IsHost(public.Hostname()) {
		r.warn(keyPath{"public_url"}, "is not https, so tokens can be read on the way, and most clients refuse to sign in")
	}
	if server.RefreshTokenTTL <= server.AccessTokenTTL {
		r.warn(at.with("refresh_token_ttl"), "is no longer than access_token_ttl, so a sign-in ends before its first refresh")
	}
	for i, entry := range auth.OIDC {
		if entry.Require == "" && isOpenToAnyone(entry.Issuer) {
			r.fail(keyPath{"auth", "oidc", strconv.Itoa(i)}, "needs require, because anyone can have an account at %s; "+
				`say who may come in, as in require: caller.claims.hd == "example.com"`, entry.Issuer)
		}
	}
	r.checkOAuthClients(server.Clients, at.with("clients"))
	for i, pattern := range server.AllowedRedirects {
		if err := redirect.CheckPattern(pattern); err != nil {
			r.fail(at.with("allowed_redirects").with(strconv.Itoa(i)), "%v", err)
		}
	}
}

func (r *reader) checkOAuthClients(clients []OAuthClient, list keyPath) {
	for i, client := range clients {
		at := list.with(strconv.Itoa(i))
		switch {
		case client.ClientID == "":
			r.fail(at.with("client_id"), "is needed")
		case slices.ContainsFunc(clients[:i], func(other OAuthClient) bool { return other.ClientID == client.ClientID }):
			r.fail(at.with("client_id"), "is that of an earlier client")
		case len(client.RedirectURIs) == 0:
			r.fail(at.with("redirect_uris"), "is needed")
		case client.ClientSecret == "" && r.written(at.with("client_secret")):
			r.fail(at.with("client_secret"), "is empty; fill it in, or remove the key for a client that has no secret")
		}
		for j, uri := range client.RedirectURIs {
			if err := redirect.Check(uri); err != nil {
				r.fail(at.with("redirect_uris").with(strconv.Itoa(j)), "%v", err)
			}
		}
	}
}

// isOpenToAnyone reports whether an issuer is one of the well-known ones at which anyone can make an account.
func isOpenToAnyone(issuer string) bool {
	u, err := url.Parse(strings.ToLower(issuer))
	if err != nil {
		return false
	}
	switch strings.TrimSuffix(u.Hostname(), ".") {
	case "accounts.google.com", "appleid.apple.com", "account.apple.com", "login.live.com", "github.com",
		"token.actions.githubusercontent.com", "gitlab.com", "gitea.com", "codeberg.org", "huggingface.co",
		"www.facebook.com", "www.linkedin.com", "slack.com", "discord.com", "id.twitch.tv", "api.login.yahoo.com",
		"login.salesforce.com", "www.paypal.com", "www.dropbox.com", "auth.atlassian.com", "orcid.org":
		return true
	case "login.microsoftonline.com", "login.windows.net", "sts.windows.net":
		const personalAccounts = "9188040d-6c67-4c5b-b112-36a304b66dad"
		tenant, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
		return slices.Contains([]string{personalAccounts, "consumers", "common", "organizations"}, tenant)
	}
	return false
}
