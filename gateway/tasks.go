package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file carries the tasks extension, between new clients and new upstreams.

const (
	tasksCapability = `{"extensions":{"` + relay.ExtensionTasks + `":{}}}`
	taskPurpose     = "task/1"
	taskLifetime    = 30 * 24 * time.Hour
)

// sealedTask is what a client's task id holds.
type sealedTask struct {
	Server string `json:"s"`
	Tool   string `json:"t"`
	ID     string `json:"i"`
}

func isTaskMethod(method mcp.MCPMethod) bool {
	return method == mcp.MethodTasksGet || method == relay.MethodTasksUpdate || method == mcp.MethodTasksCancel
}

func (x *exchange) takesTasks() bool {
	return x.modern && x.message.Params.Get("_meta").Get(mcp.MetaKeyClientCapabilities).Get("extensions").Get(relay.ExtensionTasks).IsObject()
}

func (x *exchange) sealTask(body wire.Value) error {
	id := body.Get("taskId").Text()
	if id == "" {
		return x.unusable("its task has no taskId")
	}
	payload := wire.Encode(sealedTask{x.target.server.name, x.target.tool, id})
	return x.translateTask(body, x.sealer.Seal(payload, time.Now().Add(taskLifetime), taskPurpose, x.caller.ID()))
}

func (x *exchange) openTask(shown string) (target, error) {
	if !x.takesTasks() {
		return target{}, missingCapability([]byte(tasksCapability))
	}
	return x.unsealTask(shown)
}

func (x *exchange) unsealTask(shown string) (target, error) {
	var task sealedTask
	payload, _, err := x.sealer.Open(shown, taskPurpose, x.caller.ID())
	if err == nil {
		err = json.Unmarshal(payload, &task)
	}
	if err != nil {
		return target{}, wire.Errorf(mcp.INVALID_PARAMS, "Unknown task: %v", err)
	}
	u := x.upstream(task.Server)
	if u == nil || !x.access.Sees(task.Server, relay.Tools, task.Tool) {
		return target{}, wire.Errorf(mcp.INVALID_PARAMS, "Unknown task: its tool is no longer available")
	}
	return target{server: u, shown: shown, own: task.ID, tool: task.Tool, readOnly: x.message != nil && x.message.Method == string(mcp.MethodTasksGet)}, nil
}

// translateTask gives a task the client's id, and holds its result and its questions to the rules of a call's.
func (x *exchange) translateTask(body wire.Value, shown string) error {
	own, requests := body.Get("taskId").Text(), body.Get("inputRequests")
	body.Get("taskId").ReplaceText(shown)
	x.translateToolResult(body.Get("result"))
	var refusal error
	taken := requests.DeleteFunc(func(request wire.Value) bool {
		// Every poll shows the same question again, so the rate is not counted here.
		q, err := x.newPeer().check(request.Get("method").Text(), request.Get("params"))
		if refusal = cmp.Or(refusal, err); err == nil && q.provider != nil {
			x.sampleForTask(own, request.Key(), q)
		}
		return q.provider != nil
	})
	if taken && requests.Len() == 0 {
		body.Delete("inputRequests")
		body.Get("status").ReplaceText("working")
	}
	return refusal
}

// sampleForTask has the provider answer a task's question in the background, once however often it is seen.
func (x *exchange) sampleForTask(id, key string, q question) {
	g, u, p := x.g, x.target.server, x.newPeer()
	client, name := x.clientOf(u), [4]string{x.caller.ID(), u.name, id, key}
	client.Capabilities.Other = []byte(tasksCapability)
	if _, running := g.taskSamples.LoadOrStore(name, true); running {
		return
	}
	g.tasks.Go(func(ctx context.Context) {
		defer g.taskSamples.Delete(name)
		q, err := p.admit(q.method, wire.Trusted(q.params))
		var body []byte
		if err == nil {
			body, err = p.put(ctx, q)
		}
		if err != nil {
			return // the next poll tries again
		}
		params := wire.Trusted([]byte("{}"))
		params.Set("taskId", wire.String(id))
		params.Object("inputResponses").Set(key, body)
		update := wire.NewMessage(wire.Request([]byte("0"), string(relay.MethodTasksUpdate), params.Raw()))
		reply, _ := u.Do(ctx, &relay.Request{Client: client, Message: update, Name: id, Peer: p})
		reply.Release()
	})
}
