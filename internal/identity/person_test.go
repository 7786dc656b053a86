package identity

import (
	"strings"
	"testing"
)

func TestWhoIsOnePersonAndWhoMayBe(t *testing.T) {
	user := func(subject, sub string) Person { return Person{Source: "https://id.test", Subject: subject, Sub: sub} }
	key := Person{Source: APIKey, Subject: "agent", Email: "alice@corp.test"}
	machine, withEmail := user("ci-bot", "ci-bot"), user("bob", "bob")
	machine.Machine = true
	withEmail.Email = "bob@corp.test"
	for name, c := range map[string]struct {
		approver, caller Person
		same             bool
		doubt            string
	}{
		"one sub under a chosen subject_claim": {user("bob", "portal"), user("alice", "portal"), false, "same user id"},
		"two chosen subjects":                  {user("bob", "1"), user("alice", "2"), false, ""},
		"a machine":                            {user("bob@corp.test", "bob@corp.test"), machine, false, ""},
		"a key's email and a token with none":  {user("bob", "bob"), key, false, "add email"},
		"a key's email and another":            {withEmail, key, false, ""},
		"a key's email and the admin token":    {New(Admin, Gateway).Person, key, false, ""},
		"one name at two sources":              {user("bob", "bob"), New(APIKey, "bob").Person, false, ""},
	} {
		if same := c.approver.Is(c.caller); same != c.same {
			t.Errorf("%s: Is is %v", name, same)
		}
		if doubt := c.approver.Doubt(c.caller); (doubt == "") != (c.doubt == "") || !strings.Contains(doubt, c.doubt) {
			t.Errorf("%s: the doubt is %q", name, doubt)
		}
	}
}
