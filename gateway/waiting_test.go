package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// callWithProgress calls a tool with a progress token, and passes on each interim message as it comes.
func callWithProgress(t *testing.T, c *client, tool, arguments string, each func(string)) response {
	params := `{"name":` + quote(tool) + `,"arguments":` + arguments + `,"_meta":{"progressToken":"p"}}`
	return c.Do(t.Context(), http.MethodPost, c.Encode("", "tools/call", params), each)
}

func TestTwentyWritesInOneFolderTakeOneForm(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up, longWait)
		var forms []string
		c := r.connect(client{Modern: p.newClient, Capabilities: elicits, Answer: func(_, params string) string {
			forms = append(forms, params)
			if len(forms) > 1 {
				return `{"action":"decline"}`
			}
			choice := at(params, "requestedSchema", "properties", "standing", "enum", "1")
			equal(t, "the narrowest choice", choice, `"This tool in /home/notes, any tag"`)
			return `{"action":"accept","content":{"approve":true,"standing":` + choice + `}}`
		}})
		for i := range 20 {
			equal(t, "a write", c.Call("up__write", writeAt(fmt.Sprint("/home/notes/", i))).Text(), "ran")
		}
		equal(t, "forms", len(forms), 1)
		equal(t, "calls counted", r.metric("requests_total", "tools/call"), 20.0)
		equal(t, "a write elsewhere", c.Call("up__write", writeAt("/home/other")).Reason(), "approval_denied")
		equal(t, "calls upstream", calls(up), 20)
	}, "http")
}

func TestAWaitingCallSendsItsLinkAsProgress(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		r := front(t, p.upstream(t, options{}), "trust: restricted, approval: {wait: 600}")
		progress := func(n int) string {
			return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"$TOKEN","progress":%d}}`, n)
		}
		var seen []string
		got := callWithProgress(t, r.connect(client{Modern: p.newClient}), "up__notify", `{"tag":"ran","send":[`+progress(0)+`,`+progress(1)+`]}`, func(message string) {
			if message == "" {
				return
			}
			seen = append(seen, at(message, "params", "progressToken")+at(message, "params", "progress"))
			if _, id, found := strings.Cut(textAt(message, "params", "message"), r.front.URL+"/console/approvals/"); found {
				r.decide(id, "approve", adminToken)
			}
		})
		equal(t, "the result", got.Text(), "ran")
		equal(t, "progress, which must grow", []string{seen[0], seen[len(seen)-1]}, []string{`"p"0.000001`, `"p"1`})
		lacks(t, "progress", strings.Join(seen, " ")+" ", `"p"0 `)
	}, "http")
}

func TestAFormOutlastsTheWaitIfProgressHasGivenTheLink(t *testing.T) {
	t.Parallel()
	r := front(t, mcptest.Start(t, "http", options{}), noWait)
	slow := r.connect(client{Capabilities: elicits, Answer: func(_, _ string) string {
		mcptest.Eventually(t, "the wait has passed", func() bool { return strings.Contains(r.logged(), "a call waits for approval") })
		return yes
	}})
	equal(t, "a late yes", callWithProgress(t, slow, "up__write", aWrite, nil).Text(), "ran")
}

func TestACallTooLongForAFormOffersItsPage(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up, longWait)
		long := `{"tag":"ran","content":` + quote(strings.Repeat("x", 2400)) + `}`
		var answer, decision string
		c := r.connect(client{Modern: p.newClient, Capabilities: `{"elicitation":{"form":{},"url":{}}}`, Answer: func(_, params string) string {
			equal(t, "the mode", textAt(params, "mode"), "url")
			if decision != "" {
				r.decide(strings.TrimPrefix(textAt(params, "url"), r.front.URL+"/console/approvals/"), decision, adminToken)
			}
			return answer
		}})
		answer = `{"action":"decline","content":{"approve":true}}`
		equal(t, "a page that is not opened", c.Call("up__write", long).Reason(), "approval_pending")
		answer, decision = `{"action":"accept"}`, "approve"
		equal(t, "approved on the page", c.Call("up__write", long).Text(), "ran")
		decision = "deny"
		equal(t, "denied on the page", c.Call("up__write", long).Reason(), "approval_denied")
		equal(t, "calls upstream", calls(up), 1)
	}, "http")
}

func TestAViewCanSkipTheForm(t *testing.T) {
	t.Parallel()
	r := start(t, "views: {ci: {approval_form: false}}\nmcp_servers: {up: {%s, %s}}", mcptest.Start(t, "http", options{}).Config, noWait)
	eager := client{Modern: true, Capabilities: elicits, Answer: func(_, _ string) string { return yes }}
	equal(t, "at /mcp", r.connect(eager).Call("up__write", aWrite).Text(), "ran")
	eager.URL = r.url + "/ci"
	equal(t, "at the view", eager.Connect(t).Call("up__write", aWrite).Reason(), "approval_pending")
}

func TestADecidedRequestStaysReadableWithWhatCameOfIt(t *testing.T) {
	t.Parallel()
	r := start(t, staff+"mcp_servers: {up: {%s, %s}}", mcptest.Start(t, "http", options{}).Config, noWait)
	alice := r.as("alice", false)
	const failing = `{"result":{"content":[],"isError":true}}`
	failed := approvalIn(alice.Call("up__raw", failing))
	r.decide(failed, "approve", adminToken)
	alice.Call("up__raw", failing)

	refused := approvalIn(alice.Call("up__write", aWrite))
	status, _ := r.post("approvals/"+refused+"/deny", adminToken, `{"reason":"Use the staging folder."}`)
	equal(t, "denying", status, http.StatusOK)
	contains(t, "what the agent is told", alice.Call("up__write", aWrite).Text(), "Use the staging folder.")

	r.restart()
	_, shown := r.api(http.MethodGet, "approvals/"+failed, "alice-key")
	equal(t, "the closed request", []string{at(shown, "closed"), textAt(shown, "approver"), textAt(shown, "outcome"), at(shown, "arguments")},
		[]string{"true", "mcp-gateway", "tool_error", failing})
	status, _ = r.api(http.MethodGet, "approvals/"+failed, "bob-key")
	equal(t, "to another caller", status, http.StatusNotFound)
	equal(t, "approving it again", r.decide(failed, "approve", adminToken), http.StatusNotFound)
	_, list := r.api(http.MethodGet, "approvals?state=decided", adminToken)
	equal(t, "the list", []string{textAt(list, "approvals", "0", "id"), textAt(list, "approvals", "1", "id")}, []string{refused, failed})
	equal(t, "call lines of the approved call", strings.Count(r.trail("tool=raw"), `"event":"call"`), 1)
}
