package approvals

import (
	"errors"
	"fmt"

	"github.com/mcpgateway/mcp-gateway/internal/visible"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file is the form in which callers approve their own calls.

const (
	// maxFormMessage is the longest message that clients can be relied on to show whole.
	maxFormMessage = 2000
	// The field has no default, so that a client which accepts forms by itself approves nothing.
	formSchema = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve",` +
		`"description":"Run this exact call, once"}},"required":["approve"]}`
)

// ErrUndecided is for a form that came back with neither yes nor no.
var ErrUndecided = errors.New("the form was answered with neither yes nor no")

// Form returns the params of the elicitation that asks for approval, or nil if the call is too long to be shown in one.
func Form(r *Request, arguments []byte, modern bool) []byte {
	if r.Size > maxFormMessage {
		return nil
	}
	// No line of the JSON can close the fence, which keeps a client that renders Markdown from hiding any.
	message := fmt.Sprintf("MCP Gateway: approve this call?\n\n```\nServer: %s\n%s: %s\nArguments: %s\n```",
		visible.Line(r.Server), r.Noun(), visible.Line(r.Tool), visible.JSON(arguments))
	if len(message) > maxFormMessage {
		return nil
	}
	params := wire.Trusted([]byte("{}"))
	params.Set("message", wire.String(message))
	params.Set("requestedSchema", []byte(formSchema))
	if modern {
		params.Set("mode", wire.String("form"))
	}
	return params.Raw()
}

// DecideByForm counts only accept with approve: true as a yes. An answer that lacks
// the field is no person's, and leaves the request to be decided outside the client.
func (s *Service) DecideByForm(r *Request, response []byte) error {
	v := wire.Trusted(response)
	action, approve := v.Get("action"), v.Get("content").Get("approve")
	answered := action.Is("decline") || action.Is("cancel") || (action.Is("accept") && approve.IsBool())
	if _, clashes := v.Clash(nil); clashes || !answered {
		return ErrUndecided
	}
	// A no also takes back what someone else has approved meanwhile.
	yes := action.Is("accept") && approve.IsTrue()
	_, err := s.Decide(r.ID, Decision{Approve: yes, Approver: r.Subject, ByCaller: true, Via: "form"})
	if errors.Is(err, ErrDecided) || errors.Is(err, ErrGone) {
		return nil
	}
	return err
}
