package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/docs"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for completion in editors",
		Example: "  gateway schema > config.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.WriteString(docs.ConfigSchema)
			return err
		},
	}
}
