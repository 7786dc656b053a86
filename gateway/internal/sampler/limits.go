// Package sampler holds an upstream's sampling requests to its limits, and
// answers them from a chat endpoint for clients that cannot.
package sampler

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Limit edits a request's params to fit the limits, or says why it cannot.
func Limit(params wire.Value, limits config.Sampling) error {
	if name, ambiguous := params.Ambiguous("maxTokens", "modelPreferences", "messages"); ambiguous {
		return wire.AmbiguityError(name)
	}
	if rounds := toolRounds(params.Get("messages")); rounds > limits.MaxToolRounds ||
		(limits.MaxToolRounds == 0 && params.Get("tools").Len() > 0) {
		return fmt.Errorf("its tool loop is past sampling.max_tool_rounds (%d)", limits.MaxToolRounds)
	}
	if n, ok := params.Get("maxTokens").Whole(); !ok || n <= 0 || n > int64(limits.MaxTokensCap) {
		params.Set("maxTokens", wire.Int(int64(limits.MaxTokensCap)))
	}

	hinted := hints(params)
	models := hinted
	switch {
	case limits.Model != "":
		models = []string{limits.Model}
	case len(limits.AllowedModels) == 0:
	case len(hinted) == 0:
		models = limits.AllowedModels
	default:
		// A hint is any part of a model's name.
		models = nil
		for _, hint := range hinted {
			if slices.Contains(limits.AllowedModels, hint) {
				models = append(models, hint)
			} else if i := slices.IndexFunc(limits.AllowedModels,
				func(m string) bool { return strings.Contains(m, hint) }); i >= 0 {
				models = append(models, limits.AllowedModels[i])
			}
		}
		if len(models) == 0 {
			return errors.New("none of the models that it asks for is in sampling.allowed_models")
		}
	}
	if !slices.Equal(models, hinted) {
		list := params.Object("modelPreferences").Set("hints", []byte("[]"))
		for _, model := range models {
			list.Append(append(wire.AppendString([]byte(`{"name":`), model), '}'))
		}
	}
	return nil
}

func hints(params wire.Value) (names []string) {
	for hint := range params.Get("modelPreferences").Get("hints").Children() {
		if name := hint.Get("name").Text(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// toolRounds counts the turns in which the model has used tools so far.
func toolRounds(messages wire.Value) (rounds int) {
	for message := range messages.Children() {
		if slices.ContainsFunc(blocks(message.Get("content")),
			func(block wire.Value) bool { return block.Get("type").Is("tool_use") }) {
			rounds++
		}
	}
	return rounds
}

// blocks returns content that may be one block or an array of them.
func blocks(content wire.Value) []wire.Value {
	if content.IsArray() {
		return slices.Collect(content.Children())
	}
	return []wire.Value{content}
}
