package main

import (
	_ "embed"
	"os"

	"github.com/spf13/cobra"
)

// schema is a copy of docs/config.schema.json, which embed cannot reach. A test in config writes both.
//
//go:embed schema.json
var schema []byte

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for completion in editors",
		Example: "  gateway schema > config.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.Write(schema)
			return err
		},
	}
}
