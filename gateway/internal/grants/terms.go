package grants

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file turns what a person asks for into a grant.

// maxFolderOffer is the longest folder that is offered. A longer text is hardly a path.
const maxFolderOffer = 1024

// pathName matches the arguments for which a folder is offered. A shell command may start with a slash too.
var pathName = regexp.MustCompile(`(?i)path|file|dir|folder|source|src|dest|target|root|cwd|^(from|to)$`)

// Offer returns what a person may choose from, for a call whose tool declares these parameters.
func Offer(arguments []byte, parameters []string, longest time.Duration) *api.StandingOffer {
	offer := &api.StandingOffer{MaxSeconds: int(longest / time.Second), Arguments: append([]string{}, parameters...)}
	for argument := range wire.Trusted(arguments).Children() {
		offer.Arguments = append(offer.Arguments, argument.Key())
		if folder, ok := folderOf(argument); ok && len(folder) <= maxFolderOffer && pathName.MatchString(argument.Key()) {
			if offer.Folders == nil {
				offer.Folders = map[string]string{}
			}
			offer.Folders[argument.Key()] = folder
		}
	}
	slices.Sort(offer.Arguments)
	offer.Arguments = slices.Compact(offer.Arguments)
	return offer
}

// New returns the grant that a decision on a call asks for. Its error is of the kind api.ErrInvalid.
// The grant is not stored, and does not yet say who made it or for whom.
func New(call Call, d api.Decision, offer *api.StandingOffer) (*Grant, error) {
	lifetime, err := time.ParseDuration(d.For)
	longest := time.Duration(offer.MaxSeconds) * time.Second
	scope := cmp.Or(d.Scope, api.ScopeTool)
	switch {
	case err != nil || lifetime <= 0:
		return nil, invalid(`"for" must be a duration such as 15m, not %.40q`, d.For)
	case lifetime > longest:
		return nil, invalid("%s is longer than the server's approval.max_standing, which is %s", d.For, longest)
	case scope != api.ScopeTool && scope != api.ScopeServer:
		return nil, invalid(`"scope" must be tool or server, not %.40q`, d.Scope)
	}
	for name, bound := range d.Within {
		argument := wire.Trusted(call.Arguments).Get(name)
		if !argument.Exists() {
			return nil, invalid(`"within" names the argument %.100q, which this call does not have`, name)
		}
		if !satisfies(argument, wire.Trusted(bound)) {
			return nil, invalid("this call's argument %.100q neither equals %.200s nor is an absolute path within it", name, bound)
		}
	}
	free := slices.DeleteFunc(slices.Clone(offer.Arguments), func(name string) bool { return d.Within[name] != nil })
	now := time.Now()
	return &Grant{
		Caller: call.Caller,
		Basis:  call.Basis,
		Grant: api.Grant{
			Server:    call.Server,
			Scope:     scope,
			Tool:      call.Tool,
			Within:    d.Within,
			Free:      free,
			CreatedAt: now,
			ExpiresAt: now.Add(lifetime),
		},
	}, nil
}

func invalid(format string, args ...any) error {
	return api.NewError(api.ErrInvalid, fmt.Sprintf(format, args...))
}
