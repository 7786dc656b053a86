package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// inContext is a modern client of a user's, which sends the context.
func inContext(user, name string) client {
	header := bearer(user + "-key")
	header.Set("Mcp-Gateway-Context", name)
	return client{Modern: true, Header: header}
}

func TestAContextDividesOneCallersSessions(t *testing.T) {
	t.Parallel()
	type seen struct{ SameContext, OtherContext, NoContext, Legacy, OtherUser string }
	for _, test := range []struct {
		transport, keys string
		want            seen
	}{
		{"http", "", seen{SameContext: "A"}},
		{"stdio", "isolation: session", seen{SameContext: "A"}},
		{"stdio", "", seen{"A", "A", "A", "A", ""}},
		{"stdio", "isolation: shared", seen{"A", "A", "A", "A", "A"}},
	} {
		up := mcptest.Start(t, test.transport, options{})
		r := start(t, twoUsers+"mcp_servers: {up: {%s, %s}}", up.Config, test.keys)
		r.connect(inContext("alice", "one")).Call("up__state", `{"set":"A"}`)
		state := func(c client) string { return r.connect(c).Call("up__state", "{}").Text() }
		equal(t, test.transport+" "+test.keys, seen{
			SameContext:  state(inContext("alice", "one")),
			OtherContext: state(inContext("alice", "two")),
			NoContext:    state(client{Modern: true, Header: bearer("alice-key")}),
			Legacy:       state(client{Header: inContext("alice", "one").Header}),
			OtherUser:    state(inContext("bob", "one")),
		}, test.want)
		equal(t, "the header upstream", up.Received("tools/call")[0].Header.Get("Mcp-Gateway-Context"), "")
	}
}

func TestAContextKeepsItsSessionAndSubscriptionsOnEveryReplica(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	all := startCluster(t, twoUsers+"mcp_servers: {up: {%s}}", up.Config)
	for _, name := range []string{"one", "two"} {
		settings := inContext("alice", name)
		settings.Capabilities = elicits
		settings.Answer = func(_, _ string) string { return yes }
		c := all.connect(settings)
		// The subscriptions open the session, and must not decide what the later calls can be asked.
		subscribed := len(up.Received("resources/subscribe"))
		for range all.rigs {
			defer c.Listen(`{"resourceSubscriptions":["up+file:///a"]}`).Stop()
		}
		equal(t, "a new context's state", c.Call("up__state", "{}").Text(), "")
		c.Call("up__state", `{"set":"`+name+`"}`)
		calls := up.Received("tools/call")
		for _, subscription := range awaitReceived(t, up, "resources/subscribe", subscribed+3)[subscribed:] {
			equal(t, "the subscription's session", subscription.Session, calls[len(calls)-1].Session)
		}
		contains(t, "a question", c.Call("up__ask", asking(form)).Text(), "approve")
	}
	for _, name := range []string{"one", "two"} {
		c := all.connect(inContext("alice", name))
		for range all.rigs {
			equal(t, "its state", c.Call("up__state", "{}").Text(), name)
		}
	}
}

// contextLines sends each of its values as a header line of its own.
type contextLines []string

func (values contextLines) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header["Mcp-Gateway-Context"] = values
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
}

func TestABadContextIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := front(t, up)
	call := func(values ...string) response {
		return r.connect(client{Modern: true, HTTP: contextLines(values)}).Call("up__write", "{}")
	}
	for cause, values := range map[string][]string{
		"at most 256":       {strings.Repeat("x", 257)},
		"send it once":      {"one", "two"},
		"control character": {"one\ttwo"},
		"did not expand":    {"${AGENT_NAME}"},
	} {
		refused := call(values...)
		equal(t, cause, refused.Status, http.StatusBadRequest)
		contains(t, "the error", textAt(refused.Body, "error", "message"), "Mcp-Gateway-Context", cause)
	}
	equal(t, "calls sent", len(up.Received("tools/call")), 0)
	for _, good := range []string{"", strings.Repeat("x", 256), "/home/zoë/my project"} {
		equal(t, "the status for "+good, call(good).Status, http.StatusOK)
	}
}
