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
	maxLineBytes   = 1000 // bytes of one line
	linesPerSecond = 20
	linesInBurst   = 200
)

// outputLog takes what an upstream says to its operator into the gateway's log:
// its stderr, its log messages, and text that is not a message.
type outputLog struct {
	log      *slog.Logger
	redactor *redact.Redactor

	mu      sync.Mutex
	limiter *rate.Limiter
	dropped int
	recent  []string
}

func newOutputLog(log *slog.Logger, redactor *redact.Redactor) *outputLog {
	return &outputLog{log: log, redactor: redactor, limiter: rate.NewLimiter(linesPerSecond, linesInBurst)}
}

func (o *outputLog) logStderr(line string) {
	line = sanitizeLine(o.redactor.Text(line))
	if line == "" {
		return
	}
	o.addToTail(line)
	if o.allow(slog.LevelInfo) {
		o.log.Info("upstream stderr", "text", line)
	}
}

func (o *outputLog) logSkipped(text []byte) {
	line := sanitizeLine(o.redactor.Text(string(text)))
	// A program that is no MCP server often says so on stdout, so plain text goes into the status.
	// Text that looks like JSON does not, since it may be some user's result.
	if !strings.ContainsAny(line, "{[") {
		o.addToTail("(on stdout) " + line)
	}
	if o.allow(slog.LevelWarn) {
		o.log.Warn("skipped upstream output that is not a usable message", "text", line)
	}
}

// addToTail adds a line to the tail, unless it repeats the last.
func (o *outputLog) addToTail(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.recent); n == 0 || o.recent[n-1] != line {
		o.recent = append(o.recent[max(0, n-tailLines+1):], line)
	}
}

// logMessage logs the params of a notifications/message.
func (o *outputLog) logMessage(params wire.Value) {
	level := slog.LevelInfo
	switch severity := mcp.LoggingLevel(params.Get("level").Text()); {
	case severity.ShouldSendTo(mcp.LoggingLevelError):
		level = slog.LevelError
	case severity == mcp.LoggingLevelWarning:
		level = slog.LevelWarn
	case severity == mcp.LoggingLevelDebug:
		level = slog.LevelDebug
	}
	if !o.allow(level) {
		return
	}
	data := params.Get("data")
	text := data.Text()
	if !data.IsString() {
		text = string(data.Raw())
	}
	o.log.Log(context.Background(), level, "upstream log",
		"logger", sanitizeLine(params.Get("logger").Text()), "text", sanitizeLine(text))
}

// allow reports whether a line may be logged now, and first logs how many lines were dropped.
func (o *outputLog) allow(level slog.Level) bool {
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

func (o *outputLog) tail() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.recent)
}

// sanitizeLine makes an upstream's text one short line that cannot steer a terminal.
func sanitizeLine(text string) string {
	if len(text) > maxLineBytes {
		text = text[:maxLineBytes] + "…"
	}
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text), " ")
}
