package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

const adminToken = "driver"

var errLoginRequired = errors.New("the gateway needs a login")

// oauthKeys is what an operator would write, given what the scenario hands out.
func (s scenario) oauthKeys() string {
	name := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	if !strings.HasPrefix(name, "auth/") {
		return ""
	}
	keys := "client_metadata_url: 'https://conformance-test.local/client-metadata.json'"
	for key, value := range map[string]string{
		"client_id":     s.ClientID,
		"client_secret": s.ClientSecret,
		"private_key":   s.PrivateKey,
	} {
		if value != "" {
			keys += fmt.Sprintf(", %s: %q", key, value)
		}
	}
	if strings.Contains(name, "client-credentials") {
		keys += ", grant: client_credentials"
	}
	return "oauth: {" + keys + "}"
}

func fetch(ctx context.Context, method, url string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

func callAPI(ctx context.Context, method, url string, into any) error {
	body, err := fetch(ctx, method, url, http.Header{"Authorization": {"Bearer " + adminToken}})
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func awaitsLogin(ctx context.Context, base string) bool {
	var status api.Status
	return callAPI(ctx, http.MethodGet, base+"/api/v1/servers", &status) == nil &&
		status.Servers[0].State == relay.LoginRequired
}

// logIn follows the redirects as a browser would; the suite's provider approves by itself.
func logIn(ctx context.Context, base string) error {
	var begun api.Login
	if err := callAPI(ctx, http.MethodPost, base+"/api/v1/servers/suite/login", &begun); err != nil {
		return err
	}
	_, err := fetch(ctx, http.MethodGet, begun.URL, http.Header{})
	return err
}
