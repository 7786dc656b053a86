package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

func usersCommand() *cobra.Command {
	return group("users", "Cut users off", remoteCommand(&cobra.Command{
		Use:   "revoke SUBJECT",
		Short: "End a user's tokens, managed keys, standing approvals, streams and sign-ins, on every replica",
		Args:  cobra.ExactArgs(1),
	}, revokeUser))
}

func revokeUser(ctx context.Context, r *remote, args []string) error {
	var revoked api.RevokedUser
	body, err := r.api(ctx, http.MethodPost, "users/"+url.PathEscape(args[0])+"/revoke", nil, &revoked)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(body)
	}
	fmt.Println(visible.Text(revoked.Summary()))
	return nil
}
