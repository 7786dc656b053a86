package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

var (
	errNoServer    = api.NewError(api.ErrNotFound, "there is no such server")
	errStaleDigest = api.NewError(api.ErrConflict, "the server's tools have changed again since that diff; look at the new one")
)

// Pins shows and accepts the tools that have changed since they were pinned.
type Pins struct {
	snapshots *snapshot.Publisher
	replicas  *replicas.Set
	trail     *audit.Trail
}

// quarantined returns an upstream's distinct tools in quarantine, from every user's catalog, in the order of their names.
func quarantined(users *snapshot.Users, s *snapshot.Snapshot, server string) []*catalog.Entry {
	distinct := map[string]*catalog.Entry{}
	for _, c := range append(users.Catalogs(s, server), s.Catalog) {
		for _, e := range c.Quarantined(server) {
			distinct[changeKey(e)] = e
		}
	}
	return slices.SortedFunc(maps.Values(distinct), func(a, b *catalog.Entry) int {
		return cmp.Or(strings.Compare(a.UpstreamName, b.UpstreamName), strings.Compare(changeKey(a), changeKey(b)))
	})
}

func changeKey(e *catalog.Entry) string { return e.Quarantine.Pin.Digest + e.UpstreamName }

// digestOf stands for exactly these changes. It is "" if there are none.
func digestOf(changes []*catalog.Entry) string {
	if len(changes) == 0 {
		return ""
	}
	var keys []string
	for _, e := range changes {
		keys = append(keys, changeKey(e))
	}
	slices.Sort(keys)
	hash := sha256.New()
	for _, key := range keys {
		fmt.Fprintf(hash, "%q", key)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Describe returns the pins of each upstream that has pin on or a tool in quarantine.
func (o Pins) Describe() api.Pins {
	s := o.snapshots.Current()
	all := api.Pins{Servers: []api.ServerPins{}}
	for _, name := range slices.Sorted(maps.Keys(s.Servers)) {
		changes := quarantined(o.snapshots.Users, s, name)
		if !s.Servers[name].Config.Pin && len(changes) == 0 {
			continue
		}
		set := o.snapshots.Pins.Known(name)
		described := api.ServerPins{Server: name, Digest: digestOf(changes), Quarantined: []api.Change{}}
		if set != nil {
			described.Pinned = len(set.Tools)
		}
		for _, e := range changes {
			change := api.Change{Tool: e.UpstreamName, Reason: e.Quarantine.Reason, Diff: diffOf(set.Variants(e.UpstreamName), e.Quarantine.Pin)}
			described.Quarantined = append(described.Quarantined, change)
		}
		all.Servers = append(all.Servers, described)
	}
	return all
}

// diffOf shows the whole definition, since the whole is accepted. A tool that
// equals its pin was held back by the scan, and is shown as if it were new.
func diffOf(variants []pins.Pin, now pins.Pin) string {
	before, after := "", visible.JSON(now.Definition)+"\n"
	if n := len(variants); n > 0 && variants[n-1].Digest != now.Digest {
		before = visible.JSON(variants[n-1].Definition) + "\n"
	}
	diff, err := udiff.ToUnified("pinned", "now", before, udiff.Lines(before, after), strings.Count(before, "\n"))
	if err != nil {
		return after
	}
	return diff
}

// Accept pins an upstream's quarantined tools as they are. With a digest, it accepts only the changes that had that digest.
func (o Pins) Accept(actor Actor, server, digest string) (api.ServerPins, error) {
	s := o.snapshots.Current()
	changes := quarantined(o.snapshots.Users, s, server)
	switch {
	case s.Servers[server] == nil:
		return api.ServerPins{}, errNoServer
	case digest != "" && digest != digestOf(changes):
		return api.ServerPins{}, errStaleDigest
	}
	tools := map[string][]pins.Pin{}
	for _, e := range changes {
		tools[e.UpstreamName] = append(tools[e.UpstreamName], e.Quarantine.Pin)
	}
	perUser := s.Servers[server].Config.Catalog == "user"
	if err := o.snapshots.Pins.Accept(server, tools, perUser); err != nil {
		return api.ServerPins{}, err
	}
	for _, e := range changes {
		o.trail.Add(&audit.Line{
			Event: audit.Pin, Server: server, Tool: e.UpstreamName, Outcome: "accepted", Approver: actor.Name,
			Detail: "definition " + e.Quarantine.Pin.Digest,
		})
	}
	o.snapshots.Republish()
	o.replicas.Broadcast(replicas.Event{Pins: true})
	return api.ServerPins{Server: server, Pinned: len(o.snapshots.Pins.Known(server).Tools), Quarantined: []api.Change{}}, nil
}

// CountQuarantined returns the number of tools in quarantine, by server.
func (o Pins) CountQuarantined() map[string]int {
	s := o.snapshots.Current()
	counts := map[string]int{}
	for name := range s.Servers {
		counts[name] = len(quarantined(o.snapshots.Users, s, name))
	}
	return counts
}
