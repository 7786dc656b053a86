package subscriptions

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// watchAtOwner follows at the replica that owns the upstream's session, as a
// modern client would. What comes back has passed delivery.ToClient there.
func (sub *subscription) watchAtOwner(c client.Client, owner *replicas.Replica) error {
	lost := fault.New(fault.Unavailable, "The gateway replica that holds the server %s did not keep the subscription. "+
		"Retry in a few seconds.", sub.server)
	ctx, cancel := context.WithCancel(sub.ctx)
	defer cancel()
	response, err := sub.service.Replicas.Forward(ctx, owner, sub.listenRequest(&c))
	if err != nil {
		return lost.Because(err.Error())
	}
	defer response.Close()
	limits := replicas.ReplyLimits(c.Config().Limits, sub.service.Budget)
	limits.Payer = wire.Payer{Caller: c.ShareKey(), Context: ctx}
	events := wire.NewEventReader(response, limits)
	defer events.Release()
	for {
		event, err := events.Next()
		if err != nil {
			event.Data.Release()
			return lost
		}
		text := bytes.Clone(event.Data.B)
		event.Data.Release()
		if !wire.Trusted(text).IsObject() {
			continue
		}
		m := wire.NewMessage(text)
		relay.DeleteMeta(m.Params, mcp.MetaKeySubscriptionID)
		if m.Method == mcp.MethodNotificationSubscriptionsAcknowledged {
			granted := relay.FilterOf(m.Params.Get("notifications"))
			sub.opened(upstreamNames(sub.uris, granted.ResourceSubscriptions), upstreamNames(sub.tasks, granted.TaskIDs))
			continue
		}
		now, current := sub.current()
		switch {
		case current == nil || m.IsResponse():
		case now.Header.Get("Authorization") != c.Header.Get("Authorization") || now.View != c.View:
			cancel()
			return lost // the session listens with other rights now
		default:
			sub.send(m)
		}
	}
}

func (sub *subscription) listenRequest(c *client.Client) replicas.Request {
	var filter relay.Filter
	filter.ResourceSubscriptions = slices.Collect(maps.Values(sub.uris))
	filter.TaskIDs = slices.Collect(maps.Values(sub.tasks))
	params := wire.Trusted(wire.Encode(relay.Listen{Notifications: filter}))
	meta := params.Object("_meta")
	meta.Set(mcp.MetaKeyProtocolVersion, wire.String(mcp.LATEST_PROTOCOL_VERSION))
	meta.Set(mcp.MetaKeyClientCapabilities, []byte(routing.TasksCapability))

	const method = string(mcp.MethodSubscriptionsListen)
	header := c.Header.Clone()
	header.Del(mcp.HeaderSessionID)
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "text/event-stream")
	header.Set(mcp.HeaderProtocolVersion, mcp.LATEST_PROTOCOL_VERSION)
	header.Set(mcp.HeaderMethod, method)
	return replicas.Request{
		Method: http.MethodPost,
		Host:   c.Host,
		View:   c.View,
		Header: header,
		Body:   wire.Request([]byte("0"), method, params.Raw()),
		Leased: true,
	}
}

func upstreamNames(followed map[string]string, granted []string) []string {
	var names []string
	for upstreamName, publicName := range followed {
		if slices.Contains(granted, publicName) {
			names = append(names, upstreamName)
		}
	}
	return names
}
