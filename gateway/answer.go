package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/metrics"
)

// errorKey is where a tool result's _meta says why the gateway failed the call.
const errorKey = "mcp-gateway/error"

// The outcomes of a request, besides the reasons in package fault.
const (
	outcomeOK            = "ok"
	outcomeToolError     = "tool_error"
	outcomeProtocolError = "protocol_error"
	outcomeCancelled     = "cancelled"
	outcomeInternalError = "internal_error"
)

// answer is how an exchange ends: with one of result, err, relayed and whole,
// with a bare status, or with nothing more to write.
type answer struct {
	status int // 0 is 200
	// result is in pieces, so that a long list is never copied.
	result [][]byte
	err    *wire.Error
	// relayed is an upstream's response, already translated.
	relayed *wire.Message
	// whole is a complete body.
	whole [][]byte

	outcome string
	failure *fault.Error
	// unfinished is set if the client is asked to come back with input.
	unfinished bool
	// forwarded is set if another replica has answered, and has recorded the request. buffer holds its answer.
	forwarded bool
	buffer    *wire.Buffer
}

func (a answer) release() {
	a.relayed.Release()
	a.buffer.Release()
}

func (a answer) isMessage() bool {
	return a.result != nil || a.err != nil || a.relayed != nil || a.whole != nil
}

func result(pieces ...[]byte) answer { return answer{result: pieces, outcome: outcomeOK} }

// invalid is a fault of the client's.
func invalid(status, code int, format string, args ...any) answer {
	return answer{status: status, err: wire.Errorf(code, format, args...), outcome: outcomeProtocolError}
}

func badParams(format string, args ...any) answer {
	return invalid(http.StatusOK, mcp.INVALID_PARAMS, format, args...)
}

// failureData is the machine-readable part of a failure.
type failureData struct {
	Reason       fault.Reason `json:"reason"`
	Server       string       `json:"server,omitempty"`
	RetryAfterMs int64        `json:"retryAfterMs,omitempty"`
	URL          string       `json:"url,omitempty"`
	ApprovalID   string       `json:"approvalId,omitempty"`
}

func dataOf(failure *fault.Error, server string) []byte {
	return wire.Encode(failureData{failure.Reason, server, failure.RetryAfter.Milliseconds(), failure.URL, failure.ApprovalID})
}

func storeDown(err error) *fault.Error {
	return fault.New(fault.Unavailable, "The gateway cannot reach its store. Nothing was sent. Retry in a few seconds.").After(time.Second).Because(err.Error())
}

// refused is a failure that comes before the message is understood.
func refused(status int, failure *fault.Error) answer {
	code := mcp.INVALID_REQUEST
	if status >= http.StatusInternalServerError {
		code = mcp.INTERNAL_ERROR
	}
	a := invalid(status, code, "%s", failure.Message)
	a.err.Data, a.outcome, a.failure = dataOf(failure, ""), string(failure.Reason), failure
	return a
}

// fail is the one place where an error becomes an answer. A tool call that the
// gateway stops gets a tool result, so that the model reads why.
func (x *exchange) fail(err error) answer {
	if rpc, ok := errors.AsType[*wire.Error](err); ok {
		return answer{status: x.statusOf(rpc.Code), err: rpc, outcome: outcomeProtocolError}
	}
	failure, ok := errors.AsType[*fault.Error](err)
	switch {
	case ok && failure.Reason == fault.LoginRequired && failure.URL == "" && x.target.server.cfg.OAuth.PerUser:
		return x.askToConnect(failure)
	case ok:
	case errors.Is(err, relay.ErrReplaced):
		failure = fault.New(fault.Unavailable, "The gateway is restarting. Nothing was sent. Retry in a few seconds.").After(time.Second)
	case errors.Is(err, errShutdown):
		failure = fault.New(fault.OutcomeUnknown, "The gateway shut down before the server answered. The request may have taken effect: check before you call it again.")
	case errors.Is(err, errCancelled), x.ctx.Err() != nil && errors.Is(err, context.Cause(x.ctx)):
		return answer{outcome: outcomeCancelled}
	default:
		return x.internalError(err)
	}
	a, data := answer{outcome: string(failure.Reason), failure: failure}, dataOf(failure, x.target.serverName())
	if x.message.Method != string(mcp.MethodToolsCall) && x.outer == nil {
		a.err = &wire.Error{Code: mcp.INTERNAL_ERROR, Message: failure.Message, Data: data}
		return a
	}
	body := x.complete(mcp.NewToolResultError(failure.Message))
	body.Object("_meta").Set(errorKey, data)
	a.result = [][]byte{body.Raw()}
	return a
}

// internalError answers for a bug in the gateway, whose cause goes to the log alone.
func (x *exchange) internalError(cause error) answer {
	x.g.log.Error("internal error", "method", x.knownMethod(), "server", x.target.serverName(), "cause", cause)
	err := wire.Errorf(mcp.INTERNAL_ERROR, "The gateway had an internal error. The request may have taken effect: check before you call it again.")
	return answer{err: err, outcome: outcomeInternalError}
}

// statusOf is the HTTP status that goes with a JSON-RPC error. Old clients take any but 200 for a broken transport.
func (x *exchange) statusOf(code int) int {
	switch {
	case !x.modern:
	case code == mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	case code == mcp.HEADER_MISMATCH, code == mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, code == mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// complete encodes a result of the gateway's own, for the client's era.
func (x *exchange) complete(body any) wire.Value {
	v := wire.Trusted(wire.Encode(body))
	if x.modern {
		v.Set("resultType", wire.String(string(mcp.ResultTypeComplete)))
		v.Object("_meta").Set(mcp.MetaKeyServerInfo, serverInfo())
	}
	return v
}

// encode returns an answer's JSON in pieces, which may use scratch.
func (x *exchange) encode(a answer, scratch []byte) [][]byte {
	var id []byte
	if m := x.message; m != nil && !m.IsResponse() && (m.ID.IsString() || m.ID.IsNumber()) {
		id = x.requestID()
	}
	switch {
	case a.relayed != nil:
		a.relayed.Root.Set("id", id)
		return [][]byte{a.relayed.Root.AppendTo(scratch)}
	case a.err != nil:
		return [][]byte{wire.AppendError(scratch, id, a.err)}
	case a.result != nil:
		frame := wire.AppendResult(scratch, id, nil)
		end := len(frame) - 1
		return append(append([][]byte{frame[:end]}, a.result...), frame[end:])
	}
	return a.whole
}

// requestID is the client's id. The message's own is rewritten on the way to an upstream.
func (x *exchange) requestID() []byte {
	if x.id == nil {
		x.id = x.message.ID.Raw()
	}
	return x.id
}

func (x *exchange) respond(a answer) {
	defer a.release()
	switch {
	case a.isMessage():
	case a.outcome == outcomeCancelled && !x.out.Abandon():
		a.err = wire.Errorf(mcp.REQUEST_INTERRUPTED, "the request was cancelled")
	case a.status != 0 && !x.out.Close():
		x.w.WriteHeader(a.status)
		return
	default:
		return
	}
	size := 0
	if a.relayed != nil {
		size = a.relayed.Root.SizeHint() + len(x.requestID()) + len(`,"id":`)
	}
	scratch := wire.NewBuffer(size)
	defer scratch.Release()
	x.out.Finish(cmp.Or(a.status, http.StatusOK), x.encode(a, scratch.B)...)
}

// record gives a request its one outcome, in the metrics, the audit trail and the log.
func (x *exchange) record(a answer, took time.Duration) {
	method, outcome := x.knownMethod(), cmp.Or(a.outcome, outcomeOK)
	server, tool := x.target.serverName(), x.target.tool
	if x.sends != 1 || x.approvalID != "" || x.resumed != nil {
		x.atUpstream = 0 // some of its time may have been a person's
	}
	x.g.metrics.Request(metrics.Request{Method: method, Server: server, Tool: tool, Outcome: outcome}, took, x.atUpstream)
	x.audit(a, method, outcome, took)

	level, cause := slog.LevelDebug, ""
	if a.failure != nil {
		// Refusals come in floods, and their cause was logged when it arose.
		if cause = cmp.Or(a.failure.Cause, a.failure.Message); a.failure.RetryAfter == 0 && a.failure.ApprovalID == "" {
			level = slog.LevelWarn
		}
	}
	if ctx := context.Background(); x.g.log.Enabled(ctx, level) {
		x.g.log.Log(ctx, level, "request", "method", method, "server", server, "tool", tool, "caller", x.caller.Name,
			"outcome", outcome, "took", took.Round(time.Microsecond).String(), "cause", cause)
	}
}

// knownMethod keeps what a client makes up out of labels.
func (x *exchange) knownMethod() string {
	if _, known := methods[mcp.MCPMethod(x.message.Method)]; !known {
		return "other"
	}
	return x.message.Method
}
