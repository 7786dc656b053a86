package sampler

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file translates between MCP's sampling and the chat completions API.

type chatRequest struct {
	Model               string          `json:"model"`
	Messages            []chatMessage   `json:"messages"`
	MaxTokens           int64           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int64           `json:"max_completion_tokens,omitempty"`
	Temperature         json.RawMessage `json:"temperature,omitempty"`
	Stop                []string        `json:"stop,omitempty"`
	Tools               []chatTool      `json:"tools,omitempty"`
	ToolChoice          string          `json:"tool_choice,omitempty"`
}

type chatMessage struct {
	Role string `json:"role"`
	// Content is a string, or an array of parts where there is more than text.
	Content    json.RawMessage `json:"content"`
	ToolCalls  []chatTool      `json:"tool_calls,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
}

// chatTool is a tool's definition or a tool call; the two have the same shape.
type chatTool struct {
	ID       string       `json:"id,omitempty"`
	Type     string       `json:"type"`
	Function chatFunction `json:"function"`
}

type chatFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   string          `json:"arguments,omitempty"`
}

type chatPart struct {
	Type  string  `json:"type"`
	Text  *string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	Audio struct {
		Data   string `json:"data"`
		Format string `json:"format"`
	} `json:"input_audio,omitzero"`
}

func chatRequestOf(params wire.Value) (chat chatRequest, _ error) {
	if !json.Valid(params.Raw()) {
		return chat, errors.New("the sampling request is not valid JSON")
	}
	chat.MaxTokens, _ = params.Get("maxTokens").Whole()
	chat.Temperature = params.Get("temperature").Raw()
	for stop := range params.Get("stopSequences").Children() {
		const most = 4 // that the API takes
		if stop.Text() != "" && len(chat.Stop) < most {
			chat.Stop = append(chat.Stop, stop.Text())
		}
	}
	if system := params.Get("systemPrompt").Text(); system != "" {
		chat.Messages = append(chat.Messages, chatMessage{Role: "system", Content: wire.String(system)})
	}
	for message := range params.Get("messages").Children() {
		turn, err := chatTurn(message)
		if err != nil {
			return chat, err
		}
		chat.Messages = append(chat.Messages, turn...)
	}
	for tool := range params.Get("tools").Children() {
		function := chatFunction{
			Name:        tool.Get("name").Text(),
			Description: tool.Get("description").Text(),
			Parameters:  tool.Get("inputSchema").Raw(),
		}
		chat.Tools = append(chat.Tools, chatTool{Type: "function", Function: function})
		chat.ToolChoice = params.Get("toolChoice").Get("mode").Text()
	}
	return chat, nil
}

// chatTurn translates one message. Each tool result in it becomes a message of its own.
func chatTurn(message wire.Value) (turn []chatMessage, _ error) {
	own := chatMessage{Role: message.Get("role").Text()}
	var parts []chatPart
	for _, block := range blocks(message.Get("content")) {
		var part chatPart
		media := block.Get("mimeType").Text()
		switch kind := block.Get("type").Text(); kind {
		case "text":
			part.Type = "text"
			part.Text = new(block.Get("text").Text())
		case "image":
			part.Type = "image_url"
			part.Image.URL = "data:" + media + ";base64," + block.Get("data").Text()
		case "audio":
			part.Type = "input_audio"
			part.Audio.Data = block.Get("data").Text()
			part.Audio.Format = "mp3"
			if strings.Contains(media, "wav") {
				part.Audio.Format = "wav"
			}
		case "tool_use":
			function := chatFunction{
				Name:      block.Get("name").Text(),
				Arguments: cmp.Or(string(block.Get("input").Raw()), "{}"),
			}
			own.ToolCalls = append(own.ToolCalls, chatTool{ID: block.Get("id").Text(), Type: "function", Function: function})
			continue
		case "tool_result":
			turn = append(turn, chatMessage{
				Role:       "tool",
				ToolCallID: block.Get("toolUseId").Text(),
				Content:    wire.String(resultText(block)),
			})
			continue
		default:
			return nil, fmt.Errorf("content of type %q cannot be sent to the sampling provider", kind)
		}
		parts = append(parts, part)
	}
	switch {
	case len(parts) == 1 && parts[0].Type == "text":
		own.Content = wire.String(*parts[0].Text)
	case len(parts) > 0:
		own.Content = wire.Encode(parts)
	case len(own.ToolCalls) == 0:
		return turn, nil
	}
	return append(turn, own), nil
}

// resultText flattens a tool's result, since the API takes only text there.
func resultText(result wire.Value) string {
	var texts []string
	for block := range result.Get("content").Children() {
		texts = append(texts, cmp.Or(block.Get("text").Text(), block.Get("resource").Get("text").Text(),
			block.Get("uri").Text(), "["+block.Get("type").Text()+"]"))
	}
	return cmp.Or(strings.Join(texts, "\n"), string(result.Get("structuredContent").Raw()))
}

type chatReply struct {
	Model   string `json:"model"`
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Message      struct {
			Content   string     `json:"content"`
			Refusal   string     `json:"refusal"`
			ToolCalls []chatTool `json:"tool_calls"`
		} `json:"message"`
	} `json:"choices"`
}

// samplingResult is not mcp-go's type, which would round large numbers in a tool's input.
type samplingResult struct {
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"`
	Model      string          `json:"model"`
	StopReason string          `json:"stopReason,omitempty"`
}

type samplingBlock struct {
	Type  string          `json:"type"`
	Text  *string         `json:"text,omitempty"`
	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

func (r chatReply) result() ([]byte, error) {
	if len(r.Choices) == 0 {
		return nil, errors.New("the sampling provider returned no choice")
	}
	choice := r.Choices[0]
	text := samplingBlock{Type: "text", Text: new(cmp.Or(choice.Message.Content, choice.Message.Refusal))}
	stop := cmp.Or(map[string]string{"stop": "endTurn", "length": "maxTokens"}[choice.FinishReason], choice.FinishReason)
	result := samplingResult{Role: "assistant", Content: wire.Encode(text), Model: r.Model, StopReason: stop}

	var content []samplingBlock
	if *text.Text != "" {
		content = append(content, text)
	}
	for _, call := range choice.Message.ToolCalls {
		input, err := wire.Parse([]byte(cmp.Or(call.Function.Arguments, "{}")), wire.Strict, wire.MaxDepth)
		if err != nil || !input.IsObject() {
			return nil, fmt.Errorf("the model's arguments for the tool %q are not a JSON object", call.Function.Name)
		}
		content = append(content, samplingBlock{Type: "tool_use", ID: call.ID, Name: call.Function.Name, Input: input.Raw()})
	}
	if len(choice.Message.ToolCalls) > 0 {
		result.Content = wire.Encode(content)
		result.StopReason = "toolUse"
	}
	return wire.Encode(result), nil
}
