package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

func grantsCommand() *cobra.Command {
	return group("grants", "List and revoke standing approvals",
		remoteCommand(&cobra.Command{Use: "list", Short: "List the standing approvals", Args: cobra.NoArgs}, listGrants),
		remoteCommand(&cobra.Command{
			Use:   "revoke ID...",
			Short: "End standing approvals, at once",
			Args:  cobra.MinimumNArgs(1),
		}, revokeGrants))
}

func listGrants(ctx context.Context, r *remote, _ []string) error {
	var list api.Grants
	body, err := r.api(ctx, http.MethodGet, "grants", nil, &list)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(body)
	case len(list.Grants) == 0:
		fmt.Println("There are no standing approvals.")
		return nil
	}
	rows := [][]string{{"ID", "CALLER", "SERVER", "TOOL", "BY", "EXPIRES", "ONLY IF", "FREE"}}
	for _, g := range list.Grants {
		rows = append(rows, []string{
			oneLine(g.ID, 60), oneLine(g.Subject, 40), oneLine(g.Server, 40), oneLine(coveredTools(g.Scope, g.Tool), 60),
			oneLine(g.Approver, 40), "in " + formatDuration(time.Until(g.ExpiresAt)),
			cmp.Or(oneLine(strings.Join(conditions(g.Within), ", "), 100), "-"), oneLine(freeArguments(g.Scope, g.Free), 100),
		})
	}
	printTable(rows)
	return nil
}

func revokeGrants(ctx context.Context, r *remote, ids []string) error {
	return forEachID(ids, func(id string) error {
		var g api.Grant
		body, err := r.api(ctx, http.MethodDelete, "grants/"+url.PathEscape(id), nil, &g)
		switch {
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(body)
		}
		fmt.Println(visible.Line(fmt.Sprintf("%s: the standing approval for %s to call %s on %s is revoked.",
			g.ID, g.Subject, coveredTools(g.Scope, g.Tool), g.Server)))
		return nil
	})
}
