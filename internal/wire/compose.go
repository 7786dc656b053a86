package wire

import (
	"encoding/json"
	"fmt"
)

// Error is a JSON-RPC error object.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Errorf returns an Error with no data.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ErrorOf copies an error object out of its message.
func ErrorOf(v Value) *Error {
	code, _ := v.Get("code").Int()
	e := &Error{Code: int(code), Message: v.Get("message").Text()}
	if data := v.Get("data").Copy(); json.Valid(data) {
		e.Data = data
	}
	return e
}

func (e *Error) Error() string { return fmt.Sprintf("%s (JSON-RPC error %d)", e.Message, e.Code) }

// Request composes a request, or a notification if id is nil. params may be nil.
func Request(id []byte, method string, params []byte) []byte {
	out := append(make([]byte, 0, 64+len(id)+len(method)+len(params)), `{"jsonrpc":"2.0",`...)
	if id != nil {
		out = append(append(append(out, `"id":`...), id...), ',')
	}
	out = AppendString(append(out, `"method":`...), method)
	if params != nil {
		out = append(append(out, `,"params":`...), params...)
	}
	return append(out, '}')
}

// AppendResult appends a successful response.
func AppendResult(dst, id, result []byte) []byte { return appendResponse(dst, id, "result", result) }

// AppendError appends an error response. A nil id is written as null.
func AppendError(dst, id []byte, e *Error) []byte {
	if id == nil {
		id = []byte("null")
	}
	return appendResponse(dst, id, "error", Encode(e))
}

func appendResponse(dst, id []byte, member string, value []byte) []byte {
	dst = append(append(dst, `{"jsonrpc":"2.0","id":`...), id...)
	dst = append(append(append(dst, `,"`...), member...), `":`...)
	return append(append(dst, value...), '}')
}
