package endpoint

import (
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/share"
)

// This file keeps one caller's open requests from using up limits.connections. The listener
// cannot, since it learns who is calling only from a request.

// heldConnection is a connection that counts against a caller's share. The zero value counts nothing.
type heldConnection struct {
	connections *share.Resource
	caller      string
}

// holdConnection reports whether the caller's share has room for the request. An HTTP/2 request has no connection of its own.
func (x *exchange) holdConnection() bool {
	caller := x.client.ShareKey()
	if caller == share.Sole || x.r.ProtoMajor > 1 {
		return true
	}
	if !x.h.connections.TryTake(caller, 1) {
		return false
	}
	x.connection = heldConnection{x.h.connections, caller}
	return true
}

// keep counts the connection once more, for a stream that outlives its handler.
func (c heldConnection) keep() heldConnection {
	if c.connections != nil {
		c.connections.Force(c.caller, 1)
	}
	return c
}

func (c heldConnection) release() {
	if c.connections != nil {
		c.connections.Release(c.caller, 1)
	}
}

func (x *exchange) tooManyConnections() answer {
	failure := fault.New(fault.Overloaded,
		"the user has too many requests and streams open for their share of limits.connections; nothing was sent").
		After(time.Second)
	a := refusal(http.StatusServiceUnavailable, failure)
	x.auditRefusal(a)
	x.w.Header().Set("Retry-After", "1")
	x.w.Header().Set("Connection", "close")
	return a
}
