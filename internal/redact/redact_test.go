package redact

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestOnlyKnownSecretsAreRemoved(t *testing.T) {
	r := New([]string{"sk-live/123", "sk-live/123456", "on"})
	got := r.Text("task-list on ?k=sk-live%2F123 and sk-live/123456")
	if want := "task-list on ?k=[redacted] and [redacted]"; got != want {
		t.Errorf("got %q", got)
	}
	if got := New([]string{"first-line\r\nsecond-line"}).Text("got second-line"); got != "got [redacted]" {
		t.Errorf("got %q", got)
	}
	v := wire.Trusted([]byte(`{"n":1.10, "keep":"\u0061", "data":["bad sk-live\/123"]}`))
	r.JSON(v)
	if want := `{"n":1.10, "keep":"\u0061", "data":["bad [redacted]"]}`; string(v.Raw()) != want {
		t.Errorf("got %s", v.Raw())
	}
}

func TestASecretIsRemovedFromAMembersName(t *testing.T) {
	v := wire.Trusted([]byte(`{"data":{"key hush-hush":["hush-hush"],"n":1}}`))
	if New([]string{"hush-hush"}).JSON(v); string(v.Raw()) != `{"data":{"n":1,"key [redacted]":["[redacted]"]}}` {
		t.Errorf("got %s", v.Raw())
	}
}
