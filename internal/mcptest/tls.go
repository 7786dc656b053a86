package mcptest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a self-signed certificate for 127.0.0.1, good for a server or a client.
type Certificate struct {
	// CertFile holds the certificate, and BothFile its key too.
	CertFile, BothFile string
	Pair               tls.Certificate
	Pool               *x509.CertPool
}

// NewCertificate generates a Certificate.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(err)
	template := &x509.Certificate{
		NotAfter:              time.Now().Add(time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	template.Subject.CommonName = rand.Text()
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	both := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), cert...)

	dir := t.TempDir()
	c := Certificate{
		CertFile: filepath.Join(dir, "cert.pem"),
		BothFile: filepath.Join(dir, "both.pem"),
		Pool:     x509.NewCertPool(),
	}
	must(os.WriteFile(c.CertFile, cert, 0o600))
	must(os.WriteFile(c.BothFile, both, 0o600))
	c.Pool.AppendCertsFromPEM(cert)
	c.Pair, err = tls.X509KeyPair(both, both)
	must(err)
	return c
}
