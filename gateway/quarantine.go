package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

// This file pins upstreams' tools, and shows and accepts what has changed since.

// pinsOf returns an upstream's pins, and first makes them if its tools are being seen for the first time.
func (g *Gateway) pinsOf(u *server, lists *relay.Lists) *pins.Set {
	set := g.pins.Known(u.name)
	var err error
	switch {
	case u.cfg.Pin && lists != nil && (set == nil || !set.Seen):
		var pinned bool
		if pinned, err = g.pins.FirstSight(u.name, lists.Items[relay.Tools]); pinned {
			g.trail.Add(&audit.Line{Event: audit.Pin, Server: u.name, Outcome: "first_seen", Count: len(lists.Items[relay.Tools])})
		}
	case set == nil && (u.cfg.Pin || u.cfg.Trust != "full"):
		_, err = g.pins.Read(u.name)
	}
	if err != nil {
		g.storeTrouble.Do(func() {
			g.log.Error("cannot read the pins, so the tools are quarantined", "server", u.name, "cause", err)
		})
	}
	return g.pins.Known(u.name)
}

// rereadPins takes up what another replica has accepted, or what could not be read before.
func (g *Gateway) rereadPins() {
	for name, u := range g.current.Load().upstreams {
		if known := g.pins.Known(name); u.cfg.Pin || u.cfg.Trust != "full" {
			if set, _ := g.pins.Read(name); set != known || (u.cfg.Pin && set != nil && !set.Seen) {
				g.changed.Raise()
			}
		}
	}
}

// noteQuarantines puts in the audit trail the tools that one catalog holds back and an earlier one, if any, did not.
func (g *Gateway) noteQuarantines(server string, earlier, now *catalog.Catalog) {
	known := map[string]string{}
	if earlier != nil {
		for _, e := range earlier.Quarantined(server) {
			known[e.Own] = e.Quarantine.Pin.Digest
		}
	}
	for _, e := range now.Quarantined(server) {
		if known[e.Own] != e.Quarantine.Pin.Digest {
			g.trail.Add(&audit.Line{Event: audit.Pin, Server: server, Tool: e.Own, Outcome: "quarantined", Detail: e.Quarantine.Reason})
		}
	}
}

// quarantined returns an upstream's tools in quarantine, in every user's catalog, and a digest of them.
func (g *Gateway) quarantined(s *snapshot, name string) (entries []*catalog.Entry, digest string) {
	distinct := map[string]*catalog.Entry{}
	for _, c := range append(g.userCatalogs(s, name), s.catalog) {
		for _, e := range c.Quarantined(name) {
			distinct[e.Quarantine.Pin.Digest+e.Own] = e
		}
	}
	if len(distinct) == 0 {
		return nil, ""
	}
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		fmt.Fprintf(hash, "%q", key)
		entries = append(entries, distinct[key])
	}
	slices.SortStableFunc(entries, func(a, b *catalog.Entry) int { return strings.Compare(a.Own, b.Own) })
	return entries, hex.EncodeToString(hash.Sum(nil)[:16])
}

func (g *Gateway) describePins() api.Pins {
	s, all := g.current.Load(), api.Pins{Servers: []api.ServerPins{}}
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		set := g.pins.Known(name)
		entries, digest := g.quarantined(s, name)
		one := api.ServerPins{Server: name, Digest: digest, Quarantined: []api.Change{}}
		if set != nil {
			one.Pinned = len(set.Tools)
		}
		for _, e := range entries {
			one.Quarantined = append(one.Quarantined, api.Change{Tool: e.Own, Reason: e.Quarantine.Reason, Diff: diffOf(set.Variants(e.Own), e.Quarantine.Pin)})
		}
		if s.upstreams[name].cfg.Pin || entries != nil {
			all.Servers = append(all.Servers, one)
		}
	}
	return all
}

// diffOf shows the whole definition, since the whole is accepted. One that is pinned as it is was held back by the scan.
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

var (
	errNoServer    = errors.New("there is no such server")
	errStaleDigest = errors.New("the server's tools have changed again since that diff; look at the new one")
)

// acceptPins pins an upstream's quarantined tools as they are. With a digest, it accepts only the changes that had it.
func (g *Gateway) acceptPins(p person, name, digest string) (accepted api.ServerPins, _ error) {
	s := g.current.Load()
	entries, present := g.quarantined(s, name)
	accepted = api.ServerPins{Server: name, Quarantined: []api.Change{}}
	switch {
	case s.upstreams[name] == nil:
		return accepted, errNoServer
	case digest != "" && digest != present:
		return accepted, errStaleDigest
	}
	tools := map[string][]pins.Pin{}
	for _, e := range entries {
		tools[e.Own] = append(tools[e.Own], e.Quarantine.Pin)
	}
	if err := g.pins.Accept(name, tools, s.upstreams[name].cfg.Catalog == "user"); err != nil {
		return accepted, err
	}
	for _, e := range entries {
		g.trail.Add(&audit.Line{Event: audit.Pin, Server: name, Tool: e.Own, Outcome: "accepted", Approver: p.Name, Detail: "definition " + e.Quarantine.Pin.Digest})
	}
	g.republish()
	g.tellReplicas(news{Pins: true})
	accepted.Pinned = len(g.pins.Known(name).Tools)
	return accepted, nil
}

func statusOfAcceptance(err error) int {
	switch {
	case errors.Is(err, errNoServer):
		return http.StatusNotFound
	case errors.Is(err, errStaleDigest):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

func (g *Gateway) listPins(w http.ResponseWriter, _ *http.Request, _ person) {
	writeJSON(w, http.StatusOK, g.describePins())
}

func (g *Gateway) serveAcceptPins(w http.ResponseWriter, r *http.Request, p person) {
	var seen api.ServerPins
	if readBody(w, r, &seen) {
		accepted, err := g.acceptPins(p, pathValue(r, "name"), seen.Digest)
		writeResult(w, accepted, err, statusOfAcceptance(err))
	}
}

func (g *Gateway) countQuarantined() map[string]int {
	s, counts := g.current.Load(), map[string]int{}
	for name := range s.upstreams {
		entries, _ := g.quarantined(s, name)
		counts[name] = len(entries)
	}
	return counts
}
