package accounts

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// LinkLifetime is how long a connect link opens.
	LinkLifetime = 15 * time.Minute
	linkPurpose  = "connect-link/1"
)

// sealedAccount is what a connect link and a login's state hold.
type sealedAccount struct {
	Server string `json:"s"`
	User   string `json:"u,omitempty"`
	// Person is set in a connect link, so that the user is known under their ID token too.
	Person *identity.Person `json:"p,omitempty"`
}

func (a sealedAccount) seal(gen *snapshot.Generation, purpose string, lifetime time.Duration) string {
	return gen.Sealer.Seal(wire.Encode(a), time.Now().Add(lifetime), purpose)
}

// LinkURL returns the address at which a user connects their account. The link
// grants nothing: its page checks that whoever opens it is that user.
func LinkURL(gen *snapshot.Generation, host string, a Account, user *identity.Caller) string {
	sealed := sealedAccount{Server: a.Server.Name, User: a.User}
	if user.Claims != nil {
		p := user.Person
		sealed.Person = &identity.Person{Source: p.Source, Subject: p.Subject, Sub: p.Sub, UID: p.UID, OID: p.OID}
	}
	return gen.BaseURL(host) + "/oauth/connect?link=" + sealed.seal(gen, linkPurpose, LinkLifetime)
}

// Link is a connect link that has been opened.
type Link struct {
	Account
	person *identity.Person
}

// OpenLink returns false if the token is not valid, has expired, or names an upstream that takes no logins.
func OpenLink(gen *snapshot.Generation, token string) (Link, bool) {
	return open(gen, token, linkPurpose)
}

func open(gen *snapshot.Generation, token, purpose string) (Link, bool) {
	var sealed sealedAccount
	payload, _, err := gen.Sealer.Open(token, purpose)
	if err != nil || json.Unmarshal(payload, &sealed) != nil {
		return Link{}, false
	}
	link := Link{Account{gen.Servers[sealed.Server], sealed.User}, sealed.Person}
	return link, link.TakesLogins()
}

// IsFor reports whether the link was certainly made for this person.
func (l Link) IsFor(caller *identity.Caller) bool {
	return l.User == caller.ID() || (l.person != nil && l.person.Is(caller.Person))
}

// MayBeFor reports whether the link could have been made for this person, for all that the gateway can tell.
func (l Link) MayBeFor(caller *identity.Caller) bool {
	return l.person != nil && l.person.Doubt(caller.Person) != ""
}

// AwaitLogin returns once the account has a login from after the given time and its upstream has taken it up, or ctx ends.
func (a Account) AwaitLogin(ctx context.Context, after time.Time) {
	for a.TakesLogins() {
		connected := a.LoggedInAt().After(after) && a.Server.Health().State != relay.LoginRequired
		if connected || !task.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
