package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

type newKey struct {
	Key     string   `json:"key"`
	Subject string   `json:"subject"`
	Digest  string   `json:"key_sha256"`
	Groups  []string `json:"groups,omitempty"`
}

func keyCommand() *cobra.Command {
	var made newKey
	var asJSON bool
	create := &cobra.Command{
		Use:   "new SUBJECT",
		Short: "Make an API key, and print it with its entry for the config",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			made.Subject = args[0]
			made.Key = "mcpgw_" + strings.ToLower(rand.Text()+rand.Text())
			if s := made.Subject; s == "" || s == identity.Gateway || s == identity.Anonymous ||
				strings.ContainsFunc(s, unicode.IsControl) {
				return usageError{errors.New("that subject is empty, reserved or not one line; choose another")}
			}
			digest := sha256.Sum256([]byte(made.Key))
			made.Digest = hex.EncodeToString(digest[:])
			if asJSON {
				return printJSON(wire.Encode(made))
			}
			// JSON is YAML, but for the config's own use of $.
			quote := func(v any) string { return strings.ReplaceAll(string(wire.Encode(v)), "$", "$$") }
			fmt.Printf("# The key, which is shown only this once:\n#\n#   %s\n#\n"+
				"# Its entry, for the config:\nauth:\n  api_keys:\n    - subject: %s\n      key_sha256: %q\n",
				made.Key, quote(made.Subject), made.Digest)
			if made.Groups != nil {
				fmt.Printf("      groups: %s\n", quote(made.Groups))
			}
			return nil
		},
	}
	create.Flags().StringSliceVar(&made.Groups, "group", nil, "a `GROUP` that the subject is in; may be repeated")
	create.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("key", "Make API keys", create)
}
