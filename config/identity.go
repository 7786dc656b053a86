package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// serverIdentity is all that decides which system an entry reaches, and as whom.
// Stored approvals and catalogs hold its digest, so a new field must be omitted when it is empty.
type serverIdentity struct {
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	Env     map[string]string `json:"env,omitempty"`

	URL             string            `json:"url,omitempty"`
	Headers         map[string]string `json:"headers,omitempty"`
	IdentityHeaders map[string]string `json:"identity_headers,omitempty"`
	ClientCert      []string          `json:"client_cert,omitempty"`
	OAuth           []string          `json:"oauth,omitempty"`
}

// Identity is a digest that is equal for two entries if they are the same upstream: the same
// program or address, reached with the same arguments, variables, headers and OAuth client.
// Rotating a secret does not change it, and neither do timeouts, limits, names or trust.
func (s Server) Identity() string {
	id := s.urlIdentity()
	if s.IsChild() {
		id = s.childIdentity()
	}
	text, _ := json.Marshal(id) // it holds only strings
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

func (s Server) childIdentity() serverIdentity {
	id := serverIdentity{Command: s.Command, Cwd: s.Cwd, Env: map[string]string{}}
	for i, arg := range s.Args {
		id.Args = append(id.Args, s.withoutSecrets(arg, "args", strconv.Itoa(i)))
	}
	for _, name := range s.InheritEnv {
		value := os.Getenv(name)
		id.Env[name] = maskSecrets(value, secretsInSetting(name, value))
	}
	for name, value := range s.Env {
		id.Env[name] = s.withoutSecrets(value, "env", name)
	}
	return id
}

func (s Server) urlIdentity() serverIdentity {
	id := serverIdentity{
		URL:             s.withoutSecrets(s.URL, "url"),
		Headers:         map[string]string{},
		IdentityHeaders: map[string]string{},
		ClientCert:      s.ClientCert,
	}
	for name, value := range s.Headers {
		id.Headers[strings.ToLower(name)] = s.withoutSecrets(value, "headers", name)
	}
	for i, header := range s.IdentityHeader {
		value := s.withoutSecrets(header.Value, "identity_header", strconv.Itoa(i), "value")
		id.IdentityHeaders[strings.ToLower(header.Name)] = header.ValueFrom + " " + value
	}
	if s.Auth == "oauth" {
		o := s.OAuth
		id.OAuth = []string{o.Grant, strconv.FormatBool(o.PerUser), o.ClientID, o.Audience, o.TokenURL}
	}
	return id
}

// withoutSecrets masks only the secrets that were found under this key. A password
// that happens to be "staging" must not hide that word in another value.
func (s Server) withoutSecrets(value string, key ...string) string {
	return maskSecrets(value, s.secretsAt[keyPath(key).id()])
}

// maskSecrets keeps the host and path of a URL that is secret as a whole, since they name the system.
func maskSecrets(value string, secrets []string) string {
	var masked []string
	for _, secret := range secrets {
		if address, err := url.Parse(secret); err == nil && address.Host != "" {
			masked = append(masked, secretsInURL(address)...)
		} else {
			masked = append(masked, secret)
		}
	}
	return redact.New(masked).Text(value)
}
