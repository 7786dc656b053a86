package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const (
	able = `{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`

	form     = `{"method":"elicitation/create","params":{"message":"Name?","requestedSchema":{"maximum":` + big + `}}}`
	page     = `{"method":"elicitation/create","params":{"mode":"url","message":"Open","url":"https://example.com"}}`
	sample   = `{"method":"sampling/createMessage","params":{"messages":[{"role":"user","content":{"type":"text","text":"Hi"}}],"maxTokens":9000}}`
	rootList = `{"method":"roots/list"}`
)

func asking(questions ...string) string { return `{"ask":[` + strings.Join(questions, ",") + `]}` }

// parrot answers each question with the question, so that the upstream's result shows what the client saw.
func parrot(method, params string) string {
	if params == "" {
		params = "null"
	}
	return `{"saw":` + quote(method) + `,"params":` + params + `}`
}

func TestQuestionsAreCarriedInEveryPairing(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		c := front(t, p.upstream(t, options{}), "roots: true").connect(client{Modern: p.newClient, Capabilities: able, Answer: parrot})
		heard := c.Call("up__ask", asking(form, page, sample, rootList)).Text()
		equal(t, "the form", at(heard, "0", "params"), at(form, "params"))
		equal(t, "the page has an id", at(heard, "1", "params", "elicitationId") != "", !p.newClient)
		equal(t, "the sampling cap", at(heard, "2", "params", "maxTokens"), "4096")
		equal(t, "the roots", textAt(heard, "3", "saw"), "roots/list")
	})
}

func TestQuestionsGoToTheirOwnCallers(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		r := start(t, twoUsers+"mcp_servers: {up: {%s}}", p.upstream(t, options{}).Config)
		var calls sync.WaitGroup
		for _, key := range []string{"alice-key", "bob-key"} {
			c := r.connect(client{Modern: p.newClient, Capabilities: able, Header: bearer(key), Answer: func(string, string) string { return `{"from":"` + key + `"}` }})
			calls.Go(func() {
				for range 5 {
					equal(t, "answers", c.Call("up__ask", asking(form, form)).Text(), fmt.Sprintf(`[{"from":%[1]q},{"from":%[1]q}]`, key))
				}
			})
		}
		calls.Wait()
	})
}

// refusal returns how a question was refused: what an old upstream heard, or else what the client did.
func refusal(r response) string {
	if heard := r.Text(); at(heard, "0", "code") != "" {
		return textAt(heard, "0", "data", "reason") + map[bool]string{true: "unsupported"}[at(heard, "0", "code") == "-32601"]
	}
	return r.Reason() + map[bool]string{true: "unsupported"}[r.Code() == -32021]
}

func TestAQuestionThatCannotBePutFailsAtOnce(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := start(t, "mcp_servers: {up: {%[1]s}, off: {%[1]s, roots: false, sampling: {enabled: false}, elicitation: {enabled: false}}}", up.Config)
		formsOnly := r.connect(client{Modern: p.newClient, Capabilities: `{"elicitation":{}}`, Answer: parrot})
		for _, question := range []string{page, sample} {
			got := formsOnly.Call("up__ask", asking(question))
			equal(t, question, refusal(got), "unsupported")
			equal(t, "its status", got.Status, map[bool]int{true: 400, false: 200}[p.newClient && p.newUpstream])
		}
		c := r.connect(client{Modern: p.newClient, Capabilities: able, Answer: parrot})
		for _, question := range []string{form, sample, rootList} {
			equal(t, question+", turned off", refusal(c.Call("off__ask", asking(question))), map[bool]string{true: "denied", false: "unsupported"}[p.newUpstream])
		}
		offered := c.Request("tools/call", `{"name":"off__echo","inputResponses":{"q":{"roots":[{"uri":"file:///"}]},"r":{"action":"accept"}}}`).Text()
		lacks(t, "what the upstream is offered", offered, "roots", "sampling", "elicitation", "accept")
	}, "http", "stdio")
}

func TestASharedOldChildIsOfferedNoQuestions(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "stdio", options{})
	c := front(t, up, "isolation: shared").connect(client{Capabilities: able, Answer: parrot})
	equal(t, "a form", refusal(c.Call("up__ask", asking(form))), "unsupported")
	lacks(t, "its handshake", up.Received("initialize")[0].Body, "elicitation", "sampling", "roots")
}

func TestSamplingLimitsHoldInEveryPairing(t *testing.T) {
	hinted := func(model string) string {
		return strings.Replace(sample, `"maxTokens"`, `"modelPreferences":{"hints":[{"name":"`+model+`"}]},"maxTokens"`, 1)
	}
	const toolUse = `{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"t","input":{}}]},`
	eachPairing(t, func(t *testing.T, p pairing) {
		r := start(t, twoUsers+"mcp_servers: {up: {%s, sampling: {max_rpm: 2, max_tokens_cap: 50, allowed_models: [small-1], max_tool_rounds: 1}}}", p.upstream(t, options{}).Config)
		c := r.connect(client{Modern: p.newClient, Capabilities: able, Answer: parrot, Header: bearer("alice-key")})
		equal(t, "another model", refusal(c.Call("up__ask", asking(hinted("large")))), "denied")
		equal(t, "a long tool loop", refusal(c.Call("up__ask", asking(strings.Replace(sample, `[`, `[`+toolUse+toolUse, 1)))), "denied")
		contains(t, "what the client saw", c.Call("up__ask", asking(hinted("small"), sample)).Text(), `"hints":[{"name":"small-1"}]},"maxTokens":50`)
		equal(t, "a third in the minute", refusal(c.Call("up__ask", asking(sample))), "rate_limited")
		bob := r.connect(client{Modern: p.newClient, Capabilities: able, Answer: parrot, Header: bearer("bob-key")})
		equal(t, "another caller's", refusal(bob.Call("up__ask", asking(sample))), "")
	}, "http")
}

func TestAnUnansweredQuestionExpires(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up, "elicitation: {timeout: 0.05}")
		c := r.connect(client{Modern: p.newClient, Capabilities: able})
		got := c.Call("up__ask", asking(form))
		if !p.newClient {
			equal(t, "the refusal", refusal(got), "timeout")
			equal(t, "the client is told", textAt(got.Interim[1], "method"), "notifications/cancelled")
			equal(t, "a late answer", c.Post(`{"jsonrpc":"2.0","id":`+at(got.Interim[0], "id")+`,"result":{}}`).Status, 400)
			return
		}
		c.Call("up__read", `{"sleepMs":100}`)
		c.Answer = parrot
		late := c.Request("tools/call", `{"name":"up__ask","arguments":`+asking(form)+","+c.Answers(got)[1:])
		contains(t, "a late answer", late.Body, "-32602", "expired")
		mcptest.Eventually(t, "nothing is in flight", func() bool { return r.server("up").Pool.InFlight == 0 })
	}, "http")
}

func TestWaitingForAPersonIsNotTheUpstreamsTime(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		r := start(t, "mcp_servers: {up: {%[1]s, timeout: 2, pool: {max_in_flight: 1, queue_timeout: 0}}, clock: {%[1]s}}", p.upstream(t, options{}).Config)
		other := r.connect(client{})
		c := r.connect(client{Modern: p.newClient, Capabilities: able, Answer: func(string, string) string {
			equal(t, "another call meanwhile", other.Call("up__read", `{"tag":"ok"}`).Text(), "ok")
			other.Call("clock__read", `{"sleepMs":2200}`)
			return `{"action":"accept"}`
		}})
		equal(t, "the answer", c.Call("up__ask", asking(form)).Text(), `[{"action":"accept"}]`)
	}, "http")
}

func TestARequestStateOpensOnlyForItsOwnCall(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		up := mcptest.Start(t, "http", options{Modern: modern})
		r := start(t, twoUsers+"mcp_servers: {up: {%[1]s}, twin: {%[1]s}}", up.Config)
		alice := r.connect(client{Modern: true, Capabilities: able, Header: bearer("alice-key")})
		bob := r.connect(client{Modern: true, Capabilities: able, Header: bearer("bob-key")})
		first := alice.Call("up__ask", `{"n":1,"ask":[`+form+`]}`)
		alice.Answer = parrot
		answers := alice.Answers(first)[1:]
		retry := func(c *client, name, n, answers string) response {
			return c.Request("tools/call", `{"name":"`+name+`","arguments":{"ask":[`+form+`], "n":`+n+`},`+answers)
		}
		for what, got := range map[string]response{
			"another caller":   retry(bob, "up__ask", "1", answers),
			"another tool":     retry(alice, "up__write", "1", answers),
			"another upstream": retry(alice, "twin__ask", "1", answers),
			"other arguments":  retry(alice, "up__ask", "2", answers),
			"an altered state": retry(alice, "up__ask", "1", strings.Replace(answers, `"requestState":"A`, `"requestState":"B`, 1)),
		} {
			equal(t, what, got.Code(), -32602)
		}
		equal(t, "calls upstream", len(up.Received("tools/call")), 1)
		contains(t, "the true retry", retry(alice, "up__ask", "1", answers).Text(), "Name?")
		if !modern {
			equal(t, "a held call's state, used again", retry(alice, "up__ask", "1", answers).Code(), -32602)
		}
	}
}

func TestAnAnswerCountsOnlyFromTheSessionThatWasAsked(t *testing.T) {
	t.Parallel()
	r := front(t, mcptest.Start(t, "http", options{}))
	c, other := r.connect(client{Capabilities: able}), r.connect(client{Capabilities: able})
	got := c.Do(t.Context(), http.MethodPost, c.Encode("", "tools/call", `{"name":"up__ask","arguments":`+asking(form)+`}`), func(message string) {
		if answer := `{"jsonrpc":"2.0","id":` + at(message, "id") + `,"result":{"from":%q}}`; message != "" {
			equal(t, "statuses", []int{other.Post(fmt.Sprintf(answer, "other")).Status, c.Post(fmt.Sprintf(answer, "own")).Status}, []int{400, 202})
		}
	})
	equal(t, "the answer", got.Text(), `[{"from":"own"}]`)
}

func TestHeldCallsAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, "limits: {held_calls: 1}\nmcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{}).Config)
	c := r.connect(client{Modern: true, Capabilities: able})
	equal(t, "the first", textAt(c.Call("up__ask", asking(form)).Body, "result", "resultType"), "input_required")
	equal(t, "the second", refusal(c.Call("up__ask", asking(form))), "overloaded")
}

func TestAnOldUpstreamsURLErrorBecomesANewClientsQuestion(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := front(t, up)
	const failure = `{"code":-32042,"message":"Sign in","data":{"elicitations":[{"mode":"url","elicitationId":"e","message":"Open","url":"https://example.com"}]}}`
	const arguments = `{"error":` + failure + `}`
	equal(t, "an old client's", at(r.connect(client{}).Call("up__raw", arguments).Body, "error"), failure)

	actions := []string{"accept", "decline"}
	c := r.connect(client{Modern: true, Capabilities: able, Answer: func(_, params string) (answer string) {
		equal(t, "the question", params, at(page, "params"))
		answer, actions = `{"action":"`+actions[0]+`"}`, actions[1:]
		return answer
	}})
	equal(t, "accepted, asked again, then declined", c.Call("up__raw", arguments).Reason(), "denied")
	equal(t, "calls upstream", len(up.Received("tools/call")), 3)
}

func TestTheProviderSamplesForClientsThatCannot(t *testing.T) {
	const question = `{"method":"sampling/createMessage","params":{"systemPrompt":"Be brief","maxTokens":9000,"stopSequences":["a","b","","c","d","e"],"messages":[` +
		`{"role":"user","content":[{"type":"text","text":""},{"type":"text","text":"Look"},{"type":"image","mimeType":"image/png","data":"AA=="}]},` +
		`{"role":"assistant","content":{"type":"tool_use","id":"c1","name":"sum","input":{"a":1}}},` +
		`{"role":"user","content":{"type":"tool_result","toolUseId":"c1","content":[{"type":"text","text":"1"}]}}],` +
		`"tools":[{"name":"sum","inputSchema":{"type":"object"}}],"toolChoice":{"mode":"required"}}}`
	const want = `{"model":"m","messages":[{"role":"system","content":"Be brief"},` +
		`{"role":"user","content":[{"type":"text","text":""},{"type":"text","text":"Look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}}]},` +
		`{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"sum","arguments":"{\"a\":1}"}}]},` +
		`{"role":"tool","content":"1","tool_call_id":"c1"}],"max_completion_tokens":4096,"stop":["a","b","c","d"],` +
		`"tools":[{"type":"function","function":{"name":"sum","parameters":{"type":"object"}}}],"tool_choice":"required"}`
	eachPairing(t, func(t *testing.T, p pairing) {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if at(string(body), "max_tokens") != "" {
				http.Error(w, `{"error":{"message":"Use 'max_completion_tokens' instead."}}`, http.StatusBadRequest)
				return
			}
			equal(t, "the chat request", []string{r.URL.Path, r.Header.Get("Authorization"), string(body)}, []string{"/v1/chat/completions", "Bearer provider-key", want})
			_, _ = io.WriteString(w, `{"model":"m-1","choices":[{"finish_reason":"tool_calls","message":{"content":null,`+
				`"tool_calls":[{"id":"c2","type":"function","function":{"name":"sum","arguments":"{\"a\":`+big+`}"}}]}}]}`)
		}))
		t.Cleanup(provider.Close)
		r := start(t, "sampling_provider: {url: '%s/v1', api_key: provider-key, model: m}\nmcp_servers: {up: {%s, sampling: {max_rpm: 1}}}", provider.URL, p.upstream(t, options{}).Config)
		c := r.connect(client{Modern: p.newClient, Capabilities: `{"elicitation":{}}`, Answer: parrot})
		heard := c.Call("up__ask", asking(question, form)).Text()
		equal(t, "the answer", at(heard, "0"), `{"role":"assistant","content":[{"type":"tool_use","id":"c2","name":"sum","input":{"a":`+big+`}}],"model":"m-1","stopReason":"toolUse"}`)
		equal(t, "then the client's", textAt(heard, "1", "saw"), "elicitation/create")
		equal(t, "past the rate", refusal(c.Call("up__ask", asking(question))), "rate_limited")
	}, "http", "stdio")
}

func TestAnAbandonedQuestionBlocksNoOtherWrite(t *testing.T) {
	t.Parallel()
	r := front(t, mcptest.Start(t, "stdio", options{}), "timeout: 20")
	r.connect(client{Modern: true, Capabilities: able}).Call("up__ask", asking(form))
	equal(t, "another client's write", r.connect(client{}).Call("up__write", `{"tag":"ok"}`).Text(), "ok")
}

func TestAnUntracedQuestionPassesOverCallsThatCannotAnswer(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "stdio", options{}), newLatch(t)
	r := front(t, up, "tools: {overrides: {ask: {read_only: true}}}")
	unable := r.connect(client{})
	write := background(func() response { return unable.Call("up__write", gate.arguments()) })
	awaitReceived(t, up, "tools/call", 1)
	contains(t, "the answer", r.connect(client{Capabilities: able, Answer: parrot}).Call("up__ask", asking(form)).Text(), "Name?")
	gate.open()
	<-write
}

func TestTheProviderAnswersATasksSampling(t *testing.T) {
	t.Parallel()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"choices":[{"message":{"content":"from the provider"}}]}`)
	}))
	t.Cleanup(provider.Close)
	up := mcptest.Start(t, "http", options{Modern: true})
	c := start(t, "sampling_provider: {url: %q, model: m}\nmcp_servers: {up: {%s}}", provider.URL, up.Config).
		connect(client{Modern: true, Capabilities: `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`})
	polled := c.Request("tasks/get", `{"taskId":`+at(c.Call("up__task", asking(sample)).Body, "result", "taskId")+`}`).Body
	equal(t, "what the client sees", []string{textAt(polled, "result", "status"), at(polled, "result", "inputRequests")}, []string{"working", ""})
	contains(t, "the update", awaitReceived(t, up, "tasks/update", 1)[0].Body, `"task-1"`, "from the provider")
}
