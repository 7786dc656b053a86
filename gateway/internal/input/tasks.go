package input

import (
	"cmp"
	"context"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// CheckTask holds the questions in a task, which still has the upstream's id, to the rules of
// a call's questions. Those that the provider answers are taken out, and answered in the background.
func (p *Peer) CheckTask(body wire.Value) error {
	id, requests := body.Get("taskId").Text(), body.Get("inputRequests")
	var refusal error
	taken := requests.DeleteFunc(func(request wire.Value) bool {
		// Every poll shows the same question again, so the rate is not counted here.
		q, err := p.check(request.Get("method").Text(), request.Get("params"))
		refusal = cmp.Or(refusal, err)
		if q.provider != nil && id != "" {
			p.sampleForTask(id, request.Key(), q)
		}
		return q.provider != nil
	})
	if taken && requests.Len() == 0 {
		body.Delete("inputRequests")
		body.Get("status").ReplaceText("working")
	}
	return refusal
}

type taskQuestion struct{ caller, server, task, key string }

// sampleForTask has the provider answer a task's question, once however often the question is seen.
func (p *Peer) sampleForTask(id, key string, q question) {
	s, server := p.service, p.target.Server
	name := taskQuestion{p.client.Caller.ID(), server.Name, id, key}
	if _, running := s.taskSamples.LoadOrStore(name, true); running {
		return
	}
	from := p.client.Describe(server)
	from.Capabilities.Other = []byte(routing.TasksCapability)
	s.Background.Go(func(ctx context.Context) {
		defer s.taskSamples.Delete(name)
		// After any failure, the next poll tries again.
		q, err := p.accept(q.method, wire.Trusted(q.params))
		if err != nil {
			return
		}
		body, err := p.ask(ctx, q)
		if err != nil {
			return
		}
		params := wire.Trusted([]byte("{}"))
		params.Set("taskId", wire.String(id))
		params.Object("inputResponses").Set(key, body)
		update := wire.NewMessage(wire.Request([]byte("0"), string(relay.MethodTasksUpdate), params.Raw()))
		reply, _ := server.Do(ctx, &relay.Request{Client: from, Message: update, Name: id, Peer: p})
		reply.Release()
	})
}
