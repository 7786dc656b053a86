package authserver

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
)

// serverMetadata is RFC 8414's.
type serverMetadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	ResponseTypes         []string `json:"response_types_supported"`
	ResponseModes         []string `json:"response_modes_supported"`
	GrantTypes            []string `json:"grant_types_supported"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
	TokenAuthMethods      []string `json:"token_endpoint_auth_methods_supported"`
	RevocationAuthMethods []string `json:"revocation_endpoint_auth_methods_supported"`
	TakesClientDocuments  bool     `json:"client_id_metadata_document_supported"`
	NamesItself           bool     `json:"authorization_response_iss_parameter_supported"`
}

func (s *Server) metadata(q request) {
	base := q.baseURL()
	methods := []string{authNone, authBasic, authPost}
	web.WriteJSON(q.w, http.StatusOK, serverMetadata{
		Issuer:                base,
		AuthorizationEndpoint: base + authorizePath,
		TokenEndpoint:         base + tokenPath,
		RegistrationEndpoint:  base + registerPath,
		RevocationEndpoint:    base + revokePath,
		ResponseTypes:         []string{"code"},
		ResponseModes:         []string{"query"},
		GrantTypes:            []string{"authorization_code", "refresh_token"},
		ChallengeMethods:      []string{"S256"},
		TokenAuthMethods:      methods,
		RevocationAuthMethods: methods,
		TakesClientDocuments:  q.settings.MetadataDocuments,
		NamesItself:           true,
	})
}
