package http1

import (
	"net/http"
	"strings"
)

// SendOnce is RoundTrip, less one habit: net/http resends a POST by itself when its connection
// drops, if it has one of these headers. It does not know them in lower case.
func SendOnce(transport *http.Transport, request *http.Request) (*http.Response, error) {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := request.Header[name]; ok {
			request = request.Clone(request.Context())
			delete(request.Header, name)
			request.Header[strings.ToLower(name)] = values
		}
	}
	return transport.RoundTrip(request)
}
