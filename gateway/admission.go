package gateway

import (
	"errors"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file holds a message to the rules of its client's era.

// isModern takes any version that is not a known old one for new, so that it gets the new protocol's error.
func isModern(version string) bool {
	return version != "" && (!mcp.IsValidProtocolVersion(version) || mcp.IsModernProtocol(version))
}

func isUnknown(version string) bool { return version != "" && !mcp.IsValidProtocolVersion(version) }

// admit finds the client's era, holds the message to that era's rules, and dispatches it.
func (x *exchange) admit() answer {
	m := x.message
	if err := checkParams(m.Params); err != nil {
		return invalid(http.StatusBadRequest, mcp.INVALID_PARAMS, "%v", err)
	}
	declared := m.Params.Get("_meta").Get(mcp.MetaKeyProtocolVersion).Text()
	initialize := m.Method == string(mcp.MethodInitialize)
	x.modern = !x.batched && (isModern(declared) || (!initialize && isModern(x.headerValue(mcp.HeaderProtocolVersion))))
	switch {
	case x.modern:
		return x.admitModern(declared)
	case initialize && m.IsRequest() && !x.batched:
		return x.initialize()
	}
	return x.inSession(func() answer {
		if m.IsResponse() {
			return x.takeAnswer()
		}
		relay.DeleteModernMeta(m.Params)
		return x.dispatch()
	})
}

// checkParams refuses members that the gateway and an upstream could read differently.
func checkParams(params wire.Value) error {
	if params.Exists() && !params.IsObject() && !params.IsNull() {
		return errors.New(`"params" must be an object`)
	}
	meta := params.Get("_meta")
	if meta.Exists() && !meta.IsObject() && !meta.IsNull() {
		return errors.New(`"_meta" must be an object`)
	}
	name, ambiguous := params.Ambiguous("name", "arguments", "_meta", "uri", "ref", "requestState", "inputResponses",
		"taskId", "task", "level", "requestId", "notifications", "protocolVersion", "capabilities", "context")
	if !ambiguous {
		name, ambiguous = meta.Ambiguous("progressToken", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities, mcp.MetaKeyClientInfo, mcp.MetaKeyLogLevel)
	}
	if !ambiguous {
		name, ambiguous = meta.Get(mcp.MetaKeyClientCapabilities).Ambiguous("roots", "sampling", "elicitation", "extensions")
	}
	if !ambiguous {
		name, ambiguous = params.Get("ref").Ambiguous("type", "name", "uri")
	}
	if !ambiguous {
		name, ambiguous = params.Get("context").Ambiguous("arguments")
	}
	if ambiguous {
		return wire.AmbiguityError(name)
	}
	return nil
}

func (x *exchange) admitModern(declared string) answer {
	m := x.message
	if m.IsResponse() {
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST, "a client of this protocol version sends no responses")
	}
	meta, inHeader := m.Params.Get("_meta"), x.headerValue(mcp.HeaderProtocolVersion)
	capabilities := meta.Get(mcp.MetaKeyClientCapabilities)
	switch {
	case !m.IsRequest() && isUnknown(inHeader):
		return unsupportedVersion(inHeader)
	case !m.IsRequest():
		return answer{status: http.StatusAccepted}
	case declared == "" && inHeader != mcp.LATEST_PROTOCOL_VERSION:
		return unsupportedVersion(inHeader)
	case declared == "":
		return invalid(http.StatusBadRequest, mcp.INVALID_PARAMS, "params._meta lacks %s", mcp.MetaKeyProtocolVersion)
	case declared != inHeader:
		return headerMismatch(mcp.HeaderMismatchError{Header: mcp.HeaderProtocolVersion, Reason: "it must be the version in params._meta"})
	case declared != mcp.LATEST_PROTOCOL_VERSION:
		return unsupportedVersion(declared)
	case !capabilities.IsObject():
		return invalid(http.StatusBadRequest, mcp.INVALID_PARAMS, "params._meta lacks %s", mcp.MetaKeyClientCapabilities)
	}
	if err := x.checkHeaders(); err != nil {
		return headerMismatch(err)
	}
	if level := meta.Get(mcp.MetaKeyLogLevel); level.Exists() && !level.IsNull() {
		if x.logLevel = mcp.LoggingLevel(level.Text()); !isLogLevel(x.logLevel) {
			return invalid(http.StatusBadRequest, mcp.INVALID_PARAMS, "%s is not a log level", level.Raw())
		}
	}
	x.capabilities.Abilities = relay.AbilitiesOf(capabilities)
	return x.dispatch()
}

// checkHeaders holds the headers that mirror the body to it.
func (x *exchange) checkHeaders() error {
	m, header := x.message, x.r.Header
	for _, name := range [...]string{mcp.HeaderProtocolVersion, mcp.HeaderMethod, mcp.HeaderName} {
		if len(header[name]) > 1 {
			return mcp.HeaderMismatchError{Header: name, Reason: "it appears twice"}
		}
	}
	method, named := mcp.MCPMethod(m.Method), m.Params.Get("name")
	if method == mcp.MethodResourcesRead {
		named = m.Params.Get("uri")
	}
	if isTaskMethod(method) {
		if name, _ := mcp.DecodeHeaderValue(x.headerValue(mcp.HeaderName)); len(header[mcp.HeaderName]) > 0 && !m.Params.Get("taskId").Is(name) {
			return mcp.HeaderMismatchError{Header: mcp.HeaderName, Reason: "it must be params.taskId"}
		}
	}
	return mcp.ValidateStandardHeadersFunc(x.headerValue, mcp.LATEST_PROTOCOL_VERSION, method, func() (string, bool) { return named.Text(), named.IsString() })
}

func isLogLevel(level mcp.LoggingLevel) bool { return level.ShouldSendTo(mcp.LoggingLevelDebug) }

func headerMismatch(err error) answer {
	return invalid(http.StatusBadRequest, mcp.HEADER_MISMATCH, "%v", err)
}

func unsupportedVersion(requested string) answer {
	a := invalid(http.StatusBadRequest, mcp.UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version")
	a.err.Data = wire.Encode(struct {
		Supported []string `json:"supported"`
		Requested string   `json:"requested"`
	}{slices.Clone(mcp.ValidProtocolVersions), requested})
	return a
}

// inSession runs next once the request's session is known to be the caller's.
func (x *exchange) inSession(next func() answer) answer {
	if x.session != nil {
		return next()
	}
	token := x.headerValue(mcp.HeaderSessionID)
	if token == "" || isModern(x.headerValue(mcp.HeaderProtocolVersion)) {
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST,
			"send one message with the %s that initialize returns, or with protocol version %s in params._meta", mcp.HeaderSessionID, mcp.LATEST_PROTOCOL_VERSION)
	}
	session, err := x.g.sessions.Open(x.sealer, x.caller.ID(), token)
	if err != nil {
		return invalid(http.StatusNotFound, mcp.INVALID_REQUEST, "%v", err)
	}
	if session.Level != "" {
		_ = x.g.audience.setLevel(session.ID, session.Level, x.cfg.Limits) // with no room, it hears more than it asked for
	}
	x.session, x.capabilities = session, session.Capabilities
	return next()
}
