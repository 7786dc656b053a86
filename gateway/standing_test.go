package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const inNotes = `{"for":"15m","within":{"path":"/home/notes"}}`

func writeAt(path string) string { return `{"tag":"ran","path":` + quote(path) + `}` }

// stand makes a standing approval from a write, uses up that call's own approval, and returns the grant's id.
func (r *rig) stand(c *client, arguments, decision string) string {
	r.t.Helper()
	status, body := r.post("approvals/"+approvalIn(c.Call("up__write", arguments))+"/approve", adminToken, decision)
	if status != http.StatusOK {
		r.t.Fatalf("approving with %s: %d %s", decision, status, body)
	}
	equal(r.t, "the approved call", c.Call("up__write", arguments).Reason(), "")
	return textAt(body, "grant", "id")
}

func TestAStandingApprovalLetsNoOtherCallThroughOnAnyReplica(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	all := startCluster(t, staff+"mcp_servers: {up: {%s, %s}, other: {%[1]s, %[2]s}}", up.Config, noWait)
	alice := all.connect(client{Modern: true, Header: bearer("alice-key")})
	bob := all.connect(client{Modern: true, Header: bearer("bob-key")})
	grant := all.rigs[1].stand(alice, writeAt("/home/notes/0"), inNotes)

	const rounds = 8
	others := []func(i int) response{
		func(i int) response { return bob.Call("up__write", writeAt(fmt.Sprint("/home/notes/bob", i))) },
		func(i int) response { return alice.Call("up__state", writeAt(fmt.Sprint("/home/notes/", i))) },
		func(i int) response { return alice.Call("other__write", writeAt(fmt.Sprint("/home/notes/", i))) },
		func(i int) response { return alice.Call("up__write", writeAt(fmt.Sprint("/home/notes-", i))) },
		func(i int) response { return alice.Call("up__write", writeAt(fmt.Sprint("/home/notes/../", i))) },
	}
	sideBySide(rounds*(len(others)+1), func(i int) {
		if kind := i % (len(others) + 1); kind < len(others) {
			equal(t, fmt.Sprint("another call, of kind ", kind), others[kind](i).Reason(), "approval_pending")
		} else {
			equal(t, "a covered call", alice.Call("up__write", writeAt(fmt.Sprint("/home/notes/", i))).Text(), "ran")
		}
	})
	equal(t, "calls upstream", calls(up), 1+rounds)
	equal(t, "counted", all.sum("approvals_total", "standing"), float64(rounds))
	mcptest.Eventually(t, "a send and a call line for each, and the grant's own", func() bool {
		return strings.Count(all.rigs[2].trail("subject=alice&limit=1000"), `"grant_id":"`+grant+`"`) == 2*rounds+1
	})

	// A call that starts after the revocation has been answered must not run, whatever it races with.
	var revoked atomic.Bool
	sideBySide(12, func(i int) {
		if i == 0 {
			status, _ := all.rigs[2].api(http.MethodDelete, "grants/"+grant, adminToken)
			equal(t, "revoking", status, http.StatusOK)
			revoked.Store(true)
		}
		for late := false; !late; {
			late = revoked.Load()
			if got := alice.Call("up__write", writeAt(fmt.Sprint("/home/notes/racing", i))); late {
				equal(t, "after the revocation", got.Reason(), "approval_pending")
			}
		}
	})

	brief := all.rigs[0].stand(bob, writeAt("/a/0"), `{"for":"2s"}`)
	mcptest.Eventually(t, "the grant's end", func() bool {
		_, body := all.rigs[0].api(http.MethodGet, "grants", adminToken)
		return !strings.Contains(body, brief)
	})
	sideBySide(6, func(i int) {
		equal(t, "after its time", bob.Call("up__write", writeAt(fmt.Sprint("/a/", i))).Reason(), "approval_pending")
	})
}

func TestABadStandingApprovalIsRefusedAndTheRequestStaysPending(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, `mcp_servers:
  up: {%s, trust: untrusted, approval: {wait: 0, max_standing: 30m}}
  strict: {%[1]s, trust: untrusted, approval: {wait: 0, by: approver}}`, up.Config)
	c := r.connect(client{})
	id := approvalIn(c.Call("up__write", writeAt("/home/notes/a")))
	for decision, cause := range map[string]string{
		`{"for":"31m"}`:                          "max_standing",
		`{"for":"-1m"}`:                          "duration",
		`{"for":900}`:                            "for",
		`{"for":"1m","scope":"all"}`:             "scope",
		`{"for":"1m","within":{"file":"/home"}}`: "file",
		`{"for":"1m","within":{"path":"/etc"}}`:  "/etc",
		`{"for":"1m","witin":{"path":"/home"}}`:  "witin",
		`{"within":{"path":"/home"}}`:            "needs",
	} {
		status, body := r.post("approvals/"+id+"/approve", adminToken, decision)
		equal(t, decision, status, http.StatusBadRequest)
		contains(t, decision, body, cause)
	}
	_, shown := r.api(http.MethodGet, "approvals/"+id, adminToken)
	equal(t, "the request", textAt(shown, "state"), "pending")
	equal(t, "the offer", at(shown, "standing"), `{"max_seconds":1800,"arguments":["path","tag"],"folders":{"path":"/home/notes"}}`)

	status, _ := r.post("approvals/"+approvalIn(c.Call("strict__write", aWrite))+"/approve", adminToken, `{"for":"1m"}`)
	equal(t, "under by: approver", status, http.StatusBadRequest)
	equal(t, "calls upstream", calls(up), 0)
}

func TestAStandingApprovalSettlesWhatWaitsUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, staff+"mcp_servers: {up: {%s, %s}}", up.Config, longWait)
	alice := r.as("alice", true)
	call := func(path string) <-chan response {
		return background(func() response { return alice.Call("up__write", writeAt(path)) })
	}
	first := call("/home/notes/a")
	id := r.awaitPending()
	second, outside := call("/home/notes/b"), call("/home/c")
	mcptest.Eventually(t, "three requests", func() bool { return r.metric("approvals_pending") == 3 })
	status, _ := r.post("approvals/"+id+"/approve", "alice-key", inNotes)
	equal(t, "with the credential that made the call", status, http.StatusForbidden)
	_, body := r.post("approvals/"+id+"/approve", adminToken, inNotes)
	equal(t, "what stays free", at(body, "grant", "free_arguments"), `["tag"]`)
	equal(t, "the two in the folder", (<-first).Text()+(<-second).Text(), "ranran")
	r.decide(r.awaitPending(), "deny", adminToken)
	equal(t, "the one outside", (<-outside).Reason(), "approval_denied")

	grant := "grants/" + textAt(body, "grant", "id")
	_, bobs := r.api(http.MethodGet, "grants", "bob-key")
	equal(t, "what bob sees", at(bobs, "grants"), "[]")
	status, _ = r.api(http.MethodDelete, grant, "bob-key")
	equal(t, "bob revoking", status, http.StatusNotFound)
	status, _ = r.api(http.MethodDelete, grant, "alice-key")
	equal(t, "alice revoking", status, http.StatusOK)

	equal(t, "reload", r.reload(staff+"mcp_servers: {up: {%s, %s}}", up.Config, noWait), nil)
	denied := approvalIn(alice.Call("up__write", writeAt("/home/notes/denied")))
	r.decide(denied, "deny", adminToken)
	settled := approvalIn(alice.Call("up__write", writeAt("/home/notes/settled")))
	grant = "grants/" + r.stand(alice, writeAt("/home/notes/d"), inNotes)
	equal(t, "a call that was denied before", alice.Call("up__write", writeAt("/home/notes/denied")).Reason(), "approval_denied")
	r.api(http.MethodDelete, grant, adminToken)
	equal(t, "a settled call after the revocation", approvalIn(alice.Call("up__write", writeAt("/home/notes/settled"))), settled)
	equal(t, "calls upstream", calls(up), 3)
}

func TestAStandingApprovalIsVoidAfterAChangeAndNeverCoversARule(t *testing.T) {
	t.Parallel()
	up, twin := mcptest.Start(t, "http", options{}), mcptest.Start(t, "http", options{})
	const file = "%s\nmcp_servers: {up: {%s, trust: untrusted, pin: false, approval: {wait: 0}}}"
	const rule = `rules: [{match: up/tools/write, action: approve}, {action: allow}]`
	for name, change := range map[string][2]string{
		"the definition":   {"", up.Config + ", tools: {overrides: {write: {description: other}}}"},
		"the upstream":     {"", twin.Config},
		"approval: always": {"", up.Config + ", tools: {overrides: {write: {approval: always}}}"},
		"a rule":           {rule, up.Config},
	} {
		r := start(t, file, "", up.Config)
		c := r.connect(client{Modern: true})
		settled := writeAt("/settled")
		c.Call("up__write", settled)
		r.stand(c, aWrite, `{"for":"1h"}`)
		equal(t, "before "+name, c.Call("up__write", aWrite).Text(), "ran")
		equal(t, "reload", r.reload(file, change[0], change[1]), nil)
		equal(t, "a settled call after "+name, c.Call("up__write", settled).Reason(), "approval_pending")
		gated := c.Call("up__write", aWrite)
		equal(t, "after "+name, gated.Reason(), "approval_pending")
		if change[0] == rule {
			status, _ := r.post("approvals/"+approvalIn(gated)+"/approve", adminToken, `{"for":"1m"}`)
			equal(t, "a standing approval of what a rule gates", status, http.StatusBadRequest)
			continue
		}
		equal(t, "reload", r.reload(file, "", up.Config), nil)
		equal(t, "after undoing "+name, c.Call("up__write", writeAt("/new")).Reason(), "approval_pending")
	}
}

func TestAStandingApprovalOfAServerCoversTheToolsThatItHadThen(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := front(t, up, noWait, "pin: false, tools: {overrides: {touch: {approval: always}}}")
	c := r.connect(client{})
	r.stand(c, aWrite, `{"for":"1h","scope":"server"}`)
	r.restart()
	c = r.connect(client{})
	equal(t, "another tool", c.Call("up__state", "{}").Reason(), "")
	equal(t, "one that always needs approval", c.Call("up__touch", "{}").Reason(), "approval_pending")
	c.Call("up__change", `{"add":`+mcptest.Tool("extra")+`}`)
	mcptest.Eventually(t, "the new tool is gated", func() bool {
		got := c.Call("up__extra", "{}")
		if got.Code() == 0 && got.Reason() == "" {
			t.Fatal("the new tool ran")
		}
		return got.Reason() == "approval_pending"
	})
}

func TestAStandingApprovalEndsWithAChangeThatNoCallSees(t *testing.T) {
	t.Parallel()
	up, twin := mcptest.Start(t, "http", options{}), mcptest.Start(t, "http", options{})
	const file = "mcp_servers: {up: {%s, trust: untrusted, approval: {wait: 0, max_standing: %s}}}"
	r := start(t, file, up.Config, "1h")
	c := r.connect(client{})
	r.stand(c, aWrite, `{"for":"1h"}`)
	equal(t, "reload", r.reload(file, twin.Config, "1h"), nil)
	mcptest.Eventually(t, "its audit line", func() bool { return strings.Contains(r.trail(""), `"outcome":"void"`) })
	equal(t, "reload", r.reload(file, up.Config, "1h"), nil)
	id := approvalIn(c.Call("up__write", aWrite))

	equal(t, "reload", r.reload(file, up.Config, "1m"), nil)
	status, body := r.post("approvals/"+id+"/approve", adminToken, `{"for":"1h"}`)
	equal(t, "past the new maximum", status, http.StatusBadRequest)
	contains(t, "the cause", body, "max_standing")
	equal(t, "calls upstream", calls(up), 1)
}

func TestALaterRoundNeedsItsStandingApprovalStill(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{true, false} {
		up := mcptest.Start(t, "http", options{Modern: true})
		r := front(t, up, noWait)
		grant := r.stand(r.connect(client{}), aWrite, `{"for":"1h","scope":"server"}`)
		revoke := false
		c := r.connect(client{Modern: modern, Capabilities: able, Answer: func(method, params string) string {
			if revoke {
				r.api(http.MethodDelete, "grants/"+grant, adminToken)
			}
			return parrot(method, params)
		}})
		equal(t, "two rounds", c.Call("up__ask", asking(form)).Reason(), "")
		revoke = true
		equal(t, "revoked between them", c.Call("up__ask", asking(form)).Reason(), "approval_denied")
		equal(t, "calls upstream", calls(up), 4)
	}
}
