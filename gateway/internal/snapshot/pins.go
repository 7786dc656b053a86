package snapshot

import (
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// Pins keeps the catalog in step with the stored pins.
type Pins struct {
	*pins.Keeper

	trail   *audit.Trail
	log     *slog.Logger
	current func() *Snapshot
	// onChange has the catalog rebuilt.
	onChange func()
	// storeErrors keeps a store that is down from flooding the log.
	storeErrors rate.Sometimes
}

func newPins(options Options, current func() *Snapshot, onChange func()) *Pins {
	return &Pins{
		Keeper:      pins.NewKeeper(options.Store, onChange),
		trail:       options.Trail,
		log:         options.Log,
		current:     current,
		onChange:    onChange,
		storeErrors: rate.Sometimes{Interval: time.Minute},
	}
}

// usesPins is also true without pin: a person's acceptance of a suspicious tool is stored as a pin.
func usesPins(server *Server) bool { return server.Config.Pin || server.Config.Trust != "full" }

// setFor returns an upstream's pins, and first makes them if its tools are being seen for the first time.
func (p *Pins) setFor(server *Server, lists *relay.Lists) *pins.Set {
	var err error
	switch set := p.Known(server.Name); {
	case server.Config.Pin && lists != nil && (set == nil || !set.Seen):
		err = p.pinFirstSight(server.Name, lists.Items[relay.Tools])
	case set == nil && usesPins(server) && lists != nil:
		_, err = p.Read(server.Name)
	}
	if err != nil {
		p.storeErrors.Do(func() {
			p.log.Error("cannot read the pins, so the tools are quarantined", "server", server.Name, "cause", err)
		})
	}
	return p.Known(server.Name)
}

func (p *Pins) pinFirstSight(server string, tools [][]byte) error {
	pinned, err := p.FirstSight(server, tools)
	if pinned {
		p.trail.Add(&audit.Line{Event: audit.Pin, Server: server, Outcome: "first_seen", Count: len(tools)})
	}
	return err
}

// Reload takes up the pins that another replica has accepted, or that could not be read before.
func (p *Pins) Reload() {
	for name, server := range p.current().Servers {
		if !usesPins(server) {
			continue
		}
		set, _ := p.Read(name)
		if server.Config.Pin && set != nil && !set.Seen {
			p.onChange() // its first sight could not be stored before
		}
	}
}

// auditQuarantines records the tools that a section holds back and an earlier one, which may be nil, did not.
func (p *Pins) auditQuarantines(earlier, now *catalog.Section) {
	if earlier == now {
		return
	}
	known := map[string]string{}
	for _, e := range earlier.Quarantined() {
		known[e.UpstreamName] = e.Quarantine.Pin.Digest
	}
	for _, e := range now.Quarantined() {
		if known[e.UpstreamName] != e.Quarantine.Pin.Digest {
			p.trail.Add(&audit.Line{
				Event: audit.Pin, Server: e.Server, Tool: e.UpstreamName, Outcome: "quarantined", Detail: e.Quarantine.Reason,
			})
		}
	}
}
