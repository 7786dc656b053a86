package upstream

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	tailLines      = 20
	maxShown       = 1000 // bytes of one line
	linesPerSecond = 20
	linesInBurst   = 200
)

// output takes what an upstream says to its operator into the gateway's log:
// its stderr, its log messages, and text that is not a message.
type output struct {
	log      *slog.Logger
	redactor *redact.Redactor

	mu      sync.Mutex
	limiter *rate.Limiter
	dropped int
	last    []string
}

func newOutput(log *slog.Logger, redactor *redact.Redactor) *output {
	return &output{log: log, redactor: redactor, limiter: rate.NewLimiter(linesPerSecond, linesInBurst)}
}

func (o *output) stderr(line string) {
	if line = clip(o.redactor.Text(line)); line == "" {
		return
	}
	o.keep(line)
	if o.admit(slog.LevelInfo) {
		o.log.Info("upstream stderr", "text", line)
	}
}

func (o *output) skipped(text []byte) {
	line := clip(o.redactor.Text(string(text)))
	// A program that is no MCP server often says so there. What looks like JSON may be some user's result.
	if !strings.ContainsAny(line, "{[") {
		o.keep("(on stdout) " + line)
	}
	if o.admit(slog.LevelWarn) {
		o.log.Warn("skipped upstream output that is not a usable message", "text", line)
	}
}

// keep adds a line to the tail, unless it repeats the last.
func (o *output) keep(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.last); n == 0 || o.last[n-1] != line {
		o.last = append(o.last[max(0, n-tailLines+1):], line)
	}
}

// message logs the params of a notifications/message.
func (o *output) message(params wire.Value) {
	level := slog.LevelInfo
	switch severity := mcp.LoggingLevel(params.Get("level").Text()); {
	case severity.ShouldSendTo(mcp.LoggingLevelError):
		level = slog.LevelError
	case severity == mcp.LoggingLevelWarning:
		level = slog.LevelWarn
	case severity == mcp.LoggingLevelDebug:
		level = slog.LevelDebug
	}
	if !o.admit(level) {
		return
	}
	data := params.Get("data")
	text := data.Text()
	if !data.IsString() {
		text = string(data.Raw())
	}
	o.log.Log(context.Background(), level, "upstream log", "logger", clip(params.Get("logger").Text()), "text", clip(text))
}

// admit reports whether a line may be logged now, and first owns up to those that were not.
func (o *output) admit(level slog.Level) bool {
	if !o.log.Enabled(context.Background(), level) {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.limiter.Allow() {
		o.dropped++
		return false
	}
	if o.dropped > 0 {
		o.log.Warn("upstream output came too fast to log", "dropped_lines", o.dropped)
		o.dropped = 0
	}
	return true
}

func (o *output) tail() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.last)
}

// clip makes an upstream's text one short line that cannot steer a terminal.
func clip(text string) string {
	if len(text) > maxShown {
		text = text[:maxShown] + "…"
	}
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text), " ")
}
