package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

func approvalsCommand() *cobra.Command {
	return group("approvals", "List and decide the calls that wait for approval",
		remoteCommand(&cobra.Command{
			Use:   "list",
			Short: "List the calls that wait for approval",
			Args:  cobra.NoArgs,
		}, listApprovals),
		remoteCommand(&cobra.Command{
			Use: "approve ID", Short: "Show a call, and let it run once", Args: cobra.ExactArgs(1),
			Long: "Show a call, and let it run once. It asks at the terminal; without one it needs --token, " +
				"so that an agent with a shell does not approve its own calls by the way.",
		}, approve),
		remoteCommand(&cobra.Command{
			Use:   "deny ID",
			Short: "Refuse a call, or withdraw its approval",
			Args:  cobra.ExactArgs(1),
		}, func(ctx context.Context, r *remote, args []string) error { return r.decide(ctx, args[0], "deny") }))
}

func listApprovals(ctx context.Context, r *remote, _ []string) error {
	var list api.Approvals
	body, err := r.api(ctx, http.MethodGet, "approvals", nil, &list)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(body)
	case len(list.Approvals) == 0:
		fmt.Println("Nothing is waiting for approval.")
		return nil
	}
	rows := [][]string{{"ID", "CALLER", "SERVER", "TOOL", "EXPIRES", "ARGUMENTS"}}
	for _, a := range list.Approvals {
		arguments := plural(a.Size, "byte")
		if a.Arguments != nil {
			arguments = oneLine(string(a.Arguments), 60)
		}
		rows = append(rows, []string{
			oneLine(a.ID, 40), oneLine(a.Subject, 40), oneLine(a.Server, 40), oneLine(a.Tool, 60),
			"in " + formatDuration(time.Until(a.ExpiresAt)), arguments,
		})
	}
	printTable(rows)
	return nil
}

func approve(ctx context.Context, r *remote, args []string) error {
	if err := r.requireTerminal("approving a call"); err != nil {
		return err
	}
	var a api.Approval
	if _, err := r.api(ctx, http.MethodGet, "approvals/"+url.PathEscape(args[0]), nil, &a); err != nil {
		return err
	}
	if err := r.confirm("Run this call, once?", fmt.Sprintf("Caller:    %s\nServer:    %s\nTool:      %s\nArguments: %s\n",
		visible.Line(a.Subject), visible.Line(a.Server), visible.Line(a.Tool), visible.JSON(a.Arguments))); err != nil {
		return err
	}
	return r.decide(ctx, args[0], "approve")
}

func (r *remote) decide(ctx context.Context, id, decision string) error {
	var a api.Approval
	body, err := r.api(ctx, http.MethodPost, "approvals/"+url.PathEscape(id)+"/"+decision, nil, &a)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(body)
	}
	fmt.Printf("%s on %s is %s.\n", visible.Line(a.Tool), visible.Line(a.Server), visible.Line(a.State))
	return nil
}
