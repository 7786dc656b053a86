package seal

import (
	"bytes"
	"errors"
	"testing"
	"time"
)

func sealer(t *testing.T, secrets ...string) *Sealer {
	t.Helper()
	s, err := New(secrets)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestATokenOpensOnlyAsItWasSealed(t *testing.T) {
	old := sealer(t, "old")
	token := old.Seal([]byte("state"), time.Now().Add(time.Hour), "session", "alice")
	if got, _, err := sealer(t, "new", "old").Open(token, "session", "alice"); err != nil || string(got) != "state" {
		t.Errorf("after rotation: %q, %v", got, err)
	}
	if _, _, err := sealer(t, "new").Open(token, "session", "alice"); !errors.Is(err, ErrInvalid) {
		t.Errorf("with another key: %v", err)
	}
	for _, binding := range [][]string{{"session", "bob"}, {"task", "alice"}, {"sessiona", "lice"}} {
		if _, _, err := old.Open(token, binding...); !errors.Is(err, ErrInvalid) {
			t.Errorf("bound to %q: %v", binding, err)
		}
	}
	for i := range token {
		for _, altered := range []string{token[:i], token[:i] + string(token[i]^1) + token[i+1:], token[:i] + "\n" + token[i:]} {
			if _, _, err := old.Open(altered, "session", "alice"); !errors.Is(err, ErrInvalid) {
				t.Fatalf("altered at %d: %v", i, err)
			}
		}
	}
	if _, _, err := old.Open(old.Seal(nil, time.Now().Add(-time.Second))); !errors.Is(err, ErrExpired) {
		t.Errorf("after its expiry: %v", err)
	}
}

// FuzzOpen holds that no change to a token, or to what it is bound to, leaves one that opens.
func FuzzOpen(f *testing.F) {
	sealer, _ := New([]string{"the key"})
	f.Add([]byte("payload"), "ab", "c", uint(1), uint(0), "\n", uint(1))
	f.Fuzz(func(t *testing.T, payload []byte, a, b string, at, cut uint, insert string, split uint) {
		token := sealer.Seal(payload, time.Now().Add(time.Hour), a, b)
		at, split = at%uint(len(token)+1), split%uint(len(a+b)+1)
		changed := token[:at] + insert + token[at+cut%(uint(len(token))-at+1):]
		got, _, err := sealer.Open(changed, (a + b)[:split], (a + b)[split:])
		if same := changed == token && int(split) == len(a); same != (err == nil) || (same && !bytes.Equal(got, payload)) {
			t.Fatalf("%q as %q: %v", token, changed, err)
		}
	})
}
