package endpoint

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// fail is the one place where an error becomes an answer.
func (x *exchange) fail(err error) answer {
	if s, ok := errors.AsType[*stopped](err); ok {
		return s.answer
	}
	if rpc, ok := errors.AsType[*wire.Error](err); ok {
		return answer{status: statusOf(&x.client, rpc.Code), err: rpc, outcome: outcomeProtocolError}
	}
	failure, ok := errors.AsType[*fault.Error](err)
	switch {
	case ok:
	case errors.Is(err, relay.ErrReplaced):
		failure = fault.New(fault.Unavailable, "The gateway is restarting. Nothing was sent. Retry in a few seconds.").After(time.Second)
	case errors.Is(err, drain.ErrShutdown):
		failure = fault.New(fault.OutcomeUnknown, "The gateway shut down before the server answered. "+
			"The request may have taken effect: check before you call it again.")
	case errors.Is(err, client.ErrCancelled), x.ctx.Err() != nil && errors.Is(err, context.Cause(x.ctx)):
		return answer{outcome: outcomeCancelled}
	default:
		// This is a bug in the gateway, whose cause goes to the log alone.
		x.h.Log.Error("internal error", "method", x.record.method(), "server", x.record.target.ServerName(), "cause", err)
		rpc := wire.Errorf(mcp.INTERNAL_ERROR, "The gateway had an internal error. "+
			"The request may have taken effect: check before you call it again.")
		return answer{err: rpc, outcome: outcomeInternalError}
	}

	a := answer{outcome: string(failure.Reason), failure: failure}
	data := failure.Data(x.record.target.ServerName())
	if x.message.Method != string(mcp.MethodToolsCall) {
		a.err = &wire.Error{Code: mcp.INTERNAL_ERROR, Message: failure.Message, Data: data}
		return a
	}
	// A tool call gets a tool result, so that the model reads why it failed.
	body := x.ownResult(mcp.NewToolResultError(failure.Message))
	body.Object("_meta").Set(fault.MetaKey, data)
	a.result = [][]byte{body.Raw()}
	return a
}

// statusOf is the HTTP status that goes with a JSON-RPC error. Legacy clients take any but 200 for a broken transport.
func statusOf(c *client.Client, code int) int {
	switch {
	case !c.Modern:
	case code == mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	case code == mcp.HEADER_MISMATCH, code == mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, code == mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// ownResult encodes a result of the gateway's own, for the client's era.
func (x *exchange) ownResult(body any) wire.Value {
	v := wire.Trusted(wire.Encode(body))
	if x.client.Modern {
		v.Set("resultType", wire.String(string(mcp.ResultTypeComplete)))
		v.Object("_meta").Set(mcp.MetaKeyServerInfo, serverInfo())
	}
	return v
}

// encode returns an answer's JSON in pieces, which may use scratch.
func (x *exchange) encode(a answer, scratch []byte) [][]byte {
	var id []byte
	if m := x.message; m != nil && !m.IsResponse() && (m.ID.IsString() || m.ID.IsNumber()) {
		id = m.ID.Raw()
	}
	switch {
	case a.relayed != nil:
		a.relayed.Root.Set("id", id)
		return a.relayed.Root.Pieces(scratch)
	case a.err != nil:
		return [][]byte{wire.AppendError(scratch, id, a.err)}
	case a.result != nil:
		frame := wire.AppendResult(scratch, id, nil)
		closingBrace := len(frame) - 1
		return slices.Concat([][]byte{frame[:closingBrace]}, a.result, [][]byte{frame[closingBrace:]})
	}
	return a.body
}

// respond writes an answer, and releases it.
func (x *exchange) respond(a answer) {
	defer a.release()
	switch {
	case a.isMessage():
	case a.outcome == outcomeCancelled:
		abandoned := x.out.Abandon()
		if abandoned {
			return
		}
		a.err = wire.Errorf(mcp.REQUEST_INTERRUPTED, "the request was cancelled")
	case a.status != 0:
		started := x.out.Close()
		if !started {
			x.w.WriteHeader(a.status)
		}
		return
	default:
		return
	}
	size := 0
	if a.relayed != nil {
		size = a.relayed.Root.SizeHint() + x.message.ID.SizeHint() + len(`,"id":`)
	}
	scratch := wire.NewBuffer(min(size, wire.Unbudgeted))
	defer scratch.Release()
	if a.isCharged() || x.message.IsCharged() {
		x.out.AllowEviction()
	}
	x.out.Finish(cmp.Or(a.status, http.StatusOK), x.encode(a, scratch.B)...)
}
