package revocations

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T) store.Store {
	db, err := store.OpenBolt(t.TempDir(), func(string, time.Duration, error) {}, slog.Default())
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func tokenHolder(source, subject string, issuedAt time.Time) *identity.Caller {
	caller := identity.New(source, subject)
	caller.Claims = []byte("{}")
	caller.IssuedAt = issuedAt
	return caller
}

func TestAUsersRevocationCoversWhatTheyHadUntilThen(t *testing.T) {
	t.Parallel()
	list, r, ofKey := NewList(openStore(t), func() {}), OfUser("corp", "alice"), OfUser(identity.APIKey, "ci")
	list.Apply(r, ofKey)
	byLogin := tokenHolder("corp", "1234", r.At)
	byLogin.Person.Logins = []string{"alice"}
	configKey := identity.New(identity.APIKey, "ci")
	for what, c := range map[string]struct {
		caller  *identity.Caller
		covered bool
	}{
		"a token of that moment":  {tokenHolder("corp", "alice", r.At), true},
		"a token with no iat":     {tokenHolder("corp", "alice", time.Time{}), true},
		"a token with that login": {byLogin, true},
		"a later token":           {tokenHolder("corp", "alice", r.At.Add(time.Second)), false},
		"another source's user":   {tokenHolder("other", "alice", r.At), false},
		"a key in the config":     {configKey, false},
		"what that key was given": {configKey.WithIssued(identity.Issued{ID: "x"}, ofKey.At, r.Until), true},
	} {
		if got := list.Covers(c.caller); got != c.covered {
			t.Errorf("%s: covered is %v", what, got)
		}
	}
}

func TestAnotherListLoadsEachChangeOnceAndForgetsWhatHasExpired(t *testing.T) {
	t.Parallel()
	db := openStore(t)
	synctest.Test(t, func(t *testing.T) {
		changes := 0
		writer, reader := NewList(db, func() {}), NewList(db, func() { changes++ })
		must(t, reader.Load())
		expiry := time.Now().Add(time.Hour)
		holder := identity.New(identity.APIKey, "ci").WithIssued(identity.Issued{ID: "key"}, time.Now(), expiry)
		must(t, writer.Add(OfCredential("key", expiry)))
		must(t, reader.Load())
		must(t, reader.Load())
		if !reader.Covers(holder) || changes != 1 {
			t.Errorf("covered is %v after %d changes, want true after 1", reader.Covers(holder), changes)
		}
		time.Sleep(2 * time.Hour)
		must(t, writer.Add(OfUser("corp", "alice")))
		must(t, reader.Load())
		if got := len(*reader.entries.Load()); got != 1 {
			t.Errorf("it holds %d entries, want only the user's", got)
		}
	})
}

func TestALaterFormatIsNotTakenForAnEmptyList(t *testing.T) {
	t.Parallel()
	db := openStore(t)
	must(t, db.Put(store.Revocations, entryPrefix+"x", []byte(`{"v":2}`), time.Now().Add(time.Hour)))
	list := NewList(db, func() {})
	if err := list.Load(); err == nil || list.Loaded() {
		t.Errorf("Load returned %v, and Loaded is %v", err, list.Loaded())
	}
}
