//go:build e2e && linux

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// scriptedModel stands in for a model provider. The test chooses each tool call, and reads what the agent sends back.
type scriptedModel struct {
	url string
	// calls takes the model's next tool call. Once it is closed, the model says "done".
	calls chan toolCall
	// results gives each tool result as the model got it.
	results chan string
}

// toolCall names a tool by the end of its name, since each agent adds a prefix of its own.
type toolCall struct {
	tool      string
	arguments map[string]string
}

// modelAPI is one provider's wire format.
type modelAPI struct {
	// path is how the path of a request for a streamed reply ends.
	path  string
	parse func(body string) modelRequest
	// reply returns the events of a reply that makes a call, or that says "done" if call is nil.
	reply func(call *modelCall) []object
}

// modelRequest is what an agent sent: the tools on offer, and the conversation's tool results so far.
type modelRequest struct {
	tools   []offeredTool
	results []string
}

type offeredTool struct{ namespace, name string }

// modelCall is a toolCall under the agent's name for the tool.
type modelCall struct {
	offeredTool
	id        string
	arguments map[string]string
}

type object = map[string]any

func startModel(t *testing.T, api modelAPI) *scriptedModel {
	m := &scriptedModel{calls: make(chan toolCall), results: make(chan string)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || !strings.HasSuffix(r.URL.Path, api.path) {
			http.NotFound(w, r)
			return
		}
		call := m.nextCall(t, api.parse(string(body)))
		writeEvents(w, api.reply(call))
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// nextCall hands the newest result to the test, and waits for the test's next call. It returns nil if there is none.
func (m *scriptedModel) nextCall(t *testing.T, request modelRequest) *modelCall {
	// A request with no tools is beside the conversation, for its title or the like.
	if len(request.tools) == 0 {
		return nil
	}
	step := len(request.results)
	if step > 0 {
		select {
		case m.results <- request.results[step-1]:
		case <-t.Context().Done():
			return nil
		}
	}
	select {
	case call, more := <-m.calls:
		if !more {
			return nil
		}
		for _, tool := range request.tools {
			if strings.HasSuffix(tool.name, call.tool) {
				return &modelCall{offeredTool: tool, id: fmt.Sprint("call_", step), arguments: call.arguments}
			}
		}
		t.Errorf("the model was not offered %s, only %v", call.tool, request.tools)
	case <-t.Context().Done():
	}
	return nil
}

func writeEvents(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", mcptest.JSON(event))
	}
}

// elementsAt returns the elements of the JSON array at a path, or none if there is no array.
func elementsAt(text string, path ...string) (elements []string) {
	var array []json.RawMessage
	_ = json.Unmarshal([]byte(mcptest.At(text, path...)), &array)
	for _, element := range array {
		elements = append(elements, string(element))
	}
	return elements
}

// resultAt returns a tool result's text if the result is a string, and otherwise its JSON.
func resultAt(text string, path ...string) string {
	return cmp.Or(mcptest.TextAt(text, path...), mcptest.At(text, path...))
}

func anthropicMessages() modelAPI {
	parse := func(body string) (request modelRequest) {
		for _, tool := range elementsAt(body, "tools") {
			request.tools = append(request.tools, offeredTool{name: mcptest.TextAt(tool, "name")})
		}
		for _, message := range elementsAt(body, "messages") {
			for _, block := range elementsAt(message, "content") {
				if mcptest.TextAt(block, "type") == "tool_result" {
					request.results = append(request.results, resultAt(block, "content"))
				}
			}
		}
		return request
	}
	reply := func(call *modelCall) []object {
		block := object{"type": "text", "text": ""}
		delta := object{"type": "text_delta", "text": "done"}
		stop := "end_turn"
		if call != nil {
			block = object{"type": "tool_use", "id": call.id, "name": call.name, "input": object{}}
			delta = object{"type": "input_json_delta", "partial_json": mcptest.JSON(call.arguments)}
			stop = "tool_use"
		}
		usage := object{"input_tokens": 1, "output_tokens": 1}
		// Claude Code merges messages that have the same id.
		message := object{
			"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": "scripted",
			"content": []object{}, "usage": usage,
		}
		return []object{
			{"type": "message_start", "message": message},
			{"type": "content_block_start", "index": 0, "content_block": block},
			{"type": "content_block_delta", "index": 0, "delta": delta},
			{"type": "content_block_stop", "index": 0},
			{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
			{"type": "message_stop"},
		}
	}
	return modelAPI{path: "/v1/messages", parse: parse, reply: reply}
}

func openAIResponses() modelAPI {
	parse := func(body string) (request modelRequest) {
		for _, namespace := range elementsAt(body, "tools") {
			for _, tool := range elementsAt(namespace, "tools") {
				offered := offeredTool{namespace: mcptest.TextAt(namespace, "name"), name: mcptest.TextAt(tool, "name")}
				request.tools = append(request.tools, offered)
			}
		}
		for _, item := range elementsAt(body, "input") {
			if mcptest.TextAt(item, "type") == "function_call_output" {
				request.results = append(request.results, resultAt(item, "output"))
			}
		}
		return request
	}
	reply := func(call *modelCall) []object {
		item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "done"}}}
		if call != nil {
			item = object{
				"type": "function_call", "call_id": call.id, "namespace": call.namespace, "name": call.name,
				"arguments": mcptest.JSON(call.arguments),
			}
		}
		response := object{"id": "resp_" + rand.Text()}
		return []object{
			{"type": "response.created", "response": response},
			{"type": "response.output_item.done", "item": item},
			{"type": "response.completed", "response": response},
		}
	}
	return modelAPI{path: "/v1/responses", parse: parse, reply: reply}
}

func openAIChat() modelAPI {
	parse := func(body string) (request modelRequest) {
		for _, tool := range elementsAt(body, "tools") {
			request.tools = append(request.tools, offeredTool{name: mcptest.TextAt(tool, "function", "name")})
		}
		for _, message := range elementsAt(body, "messages") {
			if mcptest.TextAt(message, "role") == "tool" {
				request.results = append(request.results, resultAt(message, "content"))
			}
		}
		return request
	}
	reply := func(call *modelCall) []object {
		delta := object{"role": "assistant", "content": "done"}
		stop := "stop"
		if call != nil {
			function := object{"name": call.name, "arguments": mcptest.JSON(call.arguments)}
			calls := []object{{"index": 0, "id": call.id, "type": "function", "function": function}}
			delta = object{"role": "assistant", "tool_calls": calls}
			stop = "tool_calls"
		}
		return []object{{"choices": []object{{"index": 0, "delta": delta, "finish_reason": stop}}}}
	}
	return modelAPI{path: "/v1/chat/completions", parse: parse, reply: reply}
}

func geminiContent() modelAPI {
	parse := func(body string) (request modelRequest) {
		for _, group := range elementsAt(body, "tools") {
			for _, tool := range elementsAt(group, "functionDeclarations") {
				request.tools = append(request.tools, offeredTool{name: mcptest.TextAt(tool, "name")})
			}
		}
		for _, content := range elementsAt(body, "contents") {
			for _, part := range elementsAt(content, "parts") {
				if result := resultAt(part, "functionResponse", "response"); result != "" {
					request.results = append(request.results, result)
				}
			}
		}
		return request
	}
	reply := func(call *modelCall) []object {
		part := object{"text": "done"}
		if call != nil {
			part = object{"functionCall": object{"name": call.name, "args": call.arguments}}
		}
		content := object{"role": "model", "parts": []object{part}}
		return []object{{"candidates": []object{{"content": content, "finishReason": "STOP"}}}}
	}
	return modelAPI{path: ":streamGenerateContent", parse: parse, reply: reply}
}
