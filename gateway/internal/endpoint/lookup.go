package endpoint

import (
	"context"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/input"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file finds a request's target in the newest snapshot, and waits for lists that are still on their way.

// listPoll is how often a wait for lists looks again, since a user's own lists arrive without a new shared snapshot.
const listPoll = 10 * time.Millisecond

// refresh moves the exchange to the newest snapshot.
func (x *exchange) refresh() { x.client, x.snapshot = x.client.Refresh(x.h.Snapshots) }

// awaitLists refreshes the snapshot until enough says so, or until the lists that are worth waiting for are in.
func (x *exchange) awaitLists(enough func() bool) error {
	for {
		ready := x.h.Snapshots.IsReady() // asked first, so that the snapshot is at least as new as the answer
		x.refresh()
		if enough() || (ready && !x.snapshot.AwaitsLists()) {
			return nil
		}
		x.out.KeepAlive()
		if !task.Await(x.ctx, x.snapshot.Replaced(), listPoll) && x.ctx.Err() != nil {
			return context.Cause(x.ctx)
		}
	}
}

func (x *exchange) awaitAllLists() error { return x.awaitLists(func() bool { return false }) }

// find returns the tool, prompt or resource that a request names. Just after start, one that is not known yet is waited for.
func (x *exchange) find(request *wire.Message, kind relay.Kind, name string) (routing.Target, error) {
	var target routing.Target
	var found bool
	err := x.awaitLists(func() bool {
		target, found = routing.Find(x.snapshot, x.client.Access, kind, name)
		return found && (x.h.Snapshots.IsReady() || !x.snapshot.Contested(name, target.Server.Name))
	})
	if err != nil || found {
		return target, err
	}
	if err := missingClaim(x.snapshot, &x.client, request, kind, name); err != nil {
		return target, err
	}
	return target, routing.NotFound(&x.client, request.Method, kind, name)
}

// findTask returns the task that a request names.
func (x *exchange) findTask(id string) (routing.Target, error) {
	if !x.takesTasks() {
		return routing.Target{}, input.MissingCapability([]byte(routing.TasksCapability))
	}
	x.refresh()
	return routing.FindTask(x.snapshot, &x.client, id)
}

func (x *exchange) takesTasks() bool {
	capabilities := x.message.Params.Get("_meta").Get(mcp.MetaKeyClientCapabilities)
	return x.client.Modern && capabilities.Get("extensions").Get(relay.ExtensionTasks).IsObject()
}

// missingClaim explains a target that is hidden only because the caller's token left a claim out. Otherwise it returns nil.
func missingClaim(s *snapshot.Snapshot, c *client.Client, request *wire.Message, kind relay.Kind, name string) error {
	if c.Access == nil || c.Caller.Missing == (identity.Missing{}) {
		return nil
	}
	target, found := routing.Find(s, s.Policy.Widest(c.ViewName()), kind, name)
	if !found {
		return nil
	}
	_, err := c.Access.Allows(target.Server.Name, kind, target.UpstreamName, argumentsFor(kind, request))
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.MissingClaim {
		return failure
	}
	return nil
}
