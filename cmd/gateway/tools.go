package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func toolsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tools", Short: "List a running gateway's tools, as a client sees them", Args: cobra.NoArgs}
	return remoteCommand(cmd, func(ctx context.Context, r *remote, _ []string) error {
		c, err := r.connect(ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		tools, err := c.tools(ctx)
		switch {
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(tools.Raw())
		case tools.Len() == 0:
			fmt.Fprintln(os.Stderr, "There are no tools. 'gateway status' says why.")
			return nil
		}
		rows := [][]string{{"NAME", "ACCESS", "DESCRIPTION"}}
		for tool := range tools.Children() {
			access := "write"
			if tool.Get("annotations").Get("readOnlyHint").IsTrue() {
				access = "read"
			}
			rows = append(rows,
				[]string{oneLine(tool.Get("name").Text(), 128), access, oneLine(tool.Get("description").Text(), 80)})
		}
		printTable(rows)
		return nil
	})
}
