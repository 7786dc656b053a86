package adminapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

func (a *API) createKey(w http.ResponseWriter, r *http.Request) {
	request, err := readKeyRequest(r)
	if err != nil {
		writeResult(w, nil, err)
		return
	}
	made, err := a.Admin.Keys.Create(actorOf(r), request)
	writeResult(w, made, err)
}

// readKeyRequest refuses unknown members, since a misspelt "view" or "expires_in" would widen the key.
func readKeyRequest(r *http.Request) (api.KeyRequest, error) {
	var request api.KeyRequest
	decoder := json.NewDecoder(io.LimitReader(r.Body, web.MaxBody))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&request)
	if err == nil && decoder.More() {
		err = errors.New("more follows the object")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return request, api.NewError(api.ErrInvalid,
			"the body must be a JSON object with any of subject, groups, view, name and expires_in: "+err.Error())
	}
	return request, nil
}

func (a *API) listKeys(w http.ResponseWriter, r *http.Request) {
	list, err := a.Admin.Keys.List(actorOf(r))
	writeResult(w, api.Keys{Keys: list}, err)
}

func (a *API) revokeKey(w http.ResponseWriter, r *http.Request) {
	revoked, err := a.Admin.Keys.Revoke(actorOf(r), web.PathValue(r, "id"))
	writeResult(w, revoked, err)
}

// revokeUser takes the rest of the path, because a subject may hold slashes.
func (a *API) revokeUser(w http.ResponseWriter, r *http.Request) {
	subject, ok := strings.CutSuffix(web.PathValue(r, "*"), "/revoke")
	if !ok {
		web.WriteError(w, http.StatusNotFound, "there is nothing here; a user is revoked at /api/v1/users/SUBJECT/revoke")
		return
	}
	revoked, err := a.Admin.Users.Revoke(r.Context(), actorOf(r), subject)
	writeResult(w, revoked, err)
}
