package authserver

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/issuer"
)

// oauthError is a refusal in RFC 6749's terms. Any other error is an outage, after which the client keeps its tokens.
type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`

	status     int
	retryAfter time.Duration
}

func (e *oauthError) Error() string { return e.Description }

func refusal(code, format string, args ...any) *oauthError {
	// The RFC allows a description only printable ASCII, without quotes and backslashes.
	description := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '\''
		}
		return r
	}, fmt.Sprintf(format, args...))
	return &oauthError{Code: code, Description: description, status: http.StatusBadRequest}
}

func invalidGrant(why string) error { return refusal("invalid_grant", "%s", why) }

func tooMany(what string, wait time.Duration) error {
	e := refusal("temporarily_unavailable", "there have been too many %s; retry in a minute", what)
	e.status = http.StatusTooManyRequests
	e.retryAfter = wait
	return e
}

// asOAuthError keeps an outage's cause from the client, and logs it.
func (s *Server) asOAuthError(err error) *oauthError {
	if e, ok := errors.AsType[*oauthError](err); ok {
		return e
	}
	if s.rates.Take("outage warnings", "", 1) == 0 {
		s.Log.Warn("the authorization server cannot answer", "cause", err)
	}
	e := refusal("temporarily_unavailable", "the gateway cannot reach its store; retry later")
	switch {
	case errors.Is(err, issuer.ErrDown):
		e.Description = "the gateway cannot use the identity provider just now; retry later"
	case errors.Is(err, errBusy):
		e.Description = errBusy.Error() + "; retry later"
	}
	e.status = http.StatusServiceUnavailable
	e.retryAfter = time.Second
	return e
}

func (s *Server) writeError(q request, err error) {
	e := s.asOAuthError(err)
	if e.retryAfter > 0 {
		q.w.Header().Set("Retry-After", strconv.Itoa(int((e.retryAfter+time.Second-1)/time.Second)))
	}
	if e.status == http.StatusUnauthorized {
		q.w.Header().Set("WWW-Authenticate", `Basic realm="mcp-gateway"`)
	}
	web.WriteJSON(q.w, e.status, e)
}
