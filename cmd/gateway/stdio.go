package main

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/cmd/gateway/internal/bridge"
)

func stdioCommand() *cobra.Command {
	r := new(remote)
	cmd := &cobra.Command{
		Use: "stdio", Short: "Stand in for a gateway's URL, for a client that runs only stdio servers", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An agent is never handed the admin token that other commands find.
			token := cmp.Or(r.token, os.Getenv("MCP_GATEWAY_TOKEN"))
			if err := r.find(cmd); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return bridge.Run(ctx, r.client, r.endpoint, token, os.Stdin, os.Stdout)
		},
	}
	cmd.Flags().StringVar(&r.url, "url", "",
		"the `URL` of the gateway or of a view (default: $MCP_GATEWAY_URL, else found through the config)")
	cmd.Flags().StringVar(&r.token, "token", "", "a bearer `TOKEN` (default: $MCP_GATEWAY_TOKEN)")
	return cmd
}
