package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

// The status shows this many of an upstream's reports and stderr lines; --json has them all.
const shownLines = 10

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each server's condition, and what is wrong with any",
		Args:  cobra.NoArgs,
	}
	return remoteCommand(cmd, func(ctx context.Context, r *remote, _ []string) error {
		var status api.Status
		body, err := r.api(ctx, http.MethodGet, "servers", nil, &status)
		switch {
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(body)
		}
		printStatus(status)
		return nil
	})
}

func printStatus(status api.Status) {
	if c := status.Config; c.Error != "" {
		fmt.Printf("The config was refused %s ago, and the one loaded %s ago is still running:\n  %s\n\n",
			formatDuration(time.Since(c.ErrorAt)), formatDuration(time.Since(c.LoadedAt)),
			strings.ReplaceAll(visible.Text(c.Error), "\n", "\n  "))
	}
	if status.StoreDown {
		fmt.Print("The gateway cannot use its store, so gated calls are refused, and tools whose pins it has not read are\n" +
			"quarantined. The log has the cause and the remedy.\n\n")
	}
	rows := [][]string{{"SERVER", "STATE", "TRANSPORT", "ERA", "TOOLS", "BREAKER", "CALLS", "SESSIONS"}}
	for _, s := range status.Servers {
		era := "-"
		calls := fmt.Sprintf("%d/%d", s.Pool.InFlight, s.Pool.MaxInFlight)
		if s.Era != "" {
			era = s.Era + " (" + s.ProtocolVersion + ")"
		}
		if s.Pool.Queued > 0 {
			calls += fmt.Sprintf(" +%d queued", s.Pool.Queued)
		}
		rows = append(rows, []string{
			oneLine(s.Name, 60), string(s.State), cmp.Or(s.Transport, "-"), era, strconv.Itoa(s.Tools), s.Breaker, calls,
			fmt.Sprintf("%d/%d", s.Pool.Sessions, s.Pool.MaxSessions),
		})
	}
	printTable(rows)
	for _, s := range status.Servers {
		printDetails(s)
	}
	for _, warning := range status.Config.Warnings {
		fmt.Printf("\nwarning: %s\n", visible.Text(warning))
	}
}

func printDetails(s api.Server) {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, visible.Text(fmt.Sprintf(format, args...))) }
	if s.Users != nil {
		add("each user has a connection and a catalog of their own; users by state: %s",
			strings.TrimPrefix(fmt.Sprint(s.Users), "map"))
	}
	if s.LastError != "" {
		add("last error, %s ago: %s", formatDuration(time.Since(s.LastErrorAt)), s.LastError)
	}
	trying := s.State == relay.Connecting || s.State == relay.Degraded || s.State == relay.Parked
	if trying && time.Until(s.NextRetry) > 0 {
		add("next retry in %s; 'gateway reconnect %s' tries now", formatDuration(time.Until(s.NextRetry)), s.Name)
	} else if trying {
		add("waiting for its handshake, for %s so far", formatDuration(min(time.Since(s.Since), time.Since(s.NextRetry))))
	}
	if !s.BreakerUntil.IsZero() {
		add("its breaker refuses calls for %s more", formatDuration(time.Until(s.BreakerUntil)))
	}
	if s.PausedUsers > 0 {
		add("the calls of %s keep failing, and are paused; the log names who; "+
			"'gateway reconnect %s' ends the pause", plural(s.PausedUsers, "user"), s.Name)
	}
	for _, warning := range s.LoginWarnings {
		add("login: %s", warning)
	}
	for _, report := range s.Reports[:min(len(s.Reports), shownLines)] {
		add("catalog: %s", report)
	}
	if more := len(s.Reports) - shownLines; more > 0 {
		add("catalog: %d more; --json shows them", more)
	}
	for _, line := range s.Stderr[max(0, len(s.Stderr)-shownLines):] {
		add("stderr: %s", line)
	}
	if len(lines) > 0 {
		fmt.Printf("\n%s (%s)\n  %s\n", visible.Text(s.Name), visible.Text(s.Target), strings.Join(lines, "\n  "))
	}
}

func formatDuration(d time.Duration) string { return max(d, 0).Round(time.Second).String() }
