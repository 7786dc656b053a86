package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs you in to the console once, and open it",
		Args:  cobra.NoArgs,
	}
	noOpen := cmd.Flags().Bool("no-open", false, "only print the link")
	return remoteCommand(cmd, func(ctx context.Context, r *remote, _ []string) error {
		var link api.Link
		body, err := r.api(ctx, http.MethodPost, "console", nil, &link)
		switch {
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(body)
		}
		fmt.Println(visible.Line(link.URL))
		if !*noOpen && isTerminal(os.Stdout) {
			openBrowser(link.URL)
		}
		return nil
	})
}

// openBrowser ignores failures, since the link is printed too.
func openBrowser(address string) {
	opener := []string{"xdg-open"}
	switch {
	case !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://"):
		return
	case runtime.GOOS == "darwin":
		opener = []string{"open"}
	case runtime.GOOS == "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler"}
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "":
		return // a text browser would use the link up
	}
	_ = exec.CommandContext(context.Background(), opener[0], append(opener[1:], address)...).Start()
}
