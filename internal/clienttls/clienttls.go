// Package clienttls makes the TLS settings for reaching an upstream and its authorization server.
package clienttls

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/mcpgateway/mcp-gateway/config"
)

// For reads a server's CA bundle and client certificate. The bundle is added to roots, which may be empty.
func For(server config.Server, roots *x509.CertPool) (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: server.SSLVerify == "false"}
	if path := server.SSLVerify; path != "true" && path != "false" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA bundle in ssl_verify: %w", err)
		}
		c.RootCAs = roots
		if !c.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("the CA bundle %s holds no PEM certificate", path)
		}
	}
	if len(server.ClientCert) > 0 {
		certificate, err := tls.LoadX509KeyPair(server.ClientCert[0], server.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("cannot load client_cert %s: %w", server.ClientCert[0], err)
		}
		c.Certificates = []tls.Certificate{certificate}
	}
	return c, nil
}
