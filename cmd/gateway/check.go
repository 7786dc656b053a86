package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Check the config, without starting anything",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			for _, warning := range cfg.Warnings {
				fmt.Fprintln(os.Stderr, "warning:", printable(warning))
			}
			_, err = loadCertificate(cfg)
			for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
				if server := cfg.Servers[name]; server.Enabled && server.Problem != "" {
					err = errors.Join(err, errors.New(server.Problem))
				}
			}
			if err != nil {
				return usageError{err}
			}
			fmt.Printf("%s is valid: %s\n", cfg.Files[0], plural(len(cfg.Servers), "server"))
			return nil
		},
	}
}
