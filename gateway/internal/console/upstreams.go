package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

// Traffic is drawn from the audit trail: a bar a minute, from so many lines at most.
const trafficMinutes, trafficLines = 15, 20_000

type upstreamsPage struct {
	Config  api.Config
	Servers []upstreamRow
	// Window is how far back the traffic goes.
	Window time.Duration
}

// upstreamRow is one upstream, with its calls of the last minutes.
type upstreamRow struct {
	api.Server
	Trust           string
	Calls, Failures int
	Bars            []bar
}

// Path is the upstream's name as part of a URL.
func (u upstreamRow) Path() string { return url.PathEscape(u.Name) }

// bar is one minute's calls, as the top of a column in a box that is 100 high.
type bar struct{ X, Y, FailedY int }

// traffic is one upstream's calls by minute, the oldest first.
type traffic [trafficMinutes]struct{ calls, failures int }

func (ps pages) upstreams(p *pageRequest) {
	status := ps.Admin.Servers.Status()
	page := upstreamsPage{Config: status.Config, Window: trafficMinutes * time.Minute}
	query := audit.Query{Event: audit.Call, Since: time.Now().Add(-page.Window), Limit: trafficLines}
	lines, _ := ps.Admin.Audit.Find(p.r.Context(), p.actor, query) // health is worth showing without traffic
	if len(lines) == trafficLines {
		page.Window = time.Since(lines[len(lines)-1].Time)
	}
	byServer := countTraffic(lines)
	for _, server := range status.Servers {
		row := upstreamRow{Server: server, Trust: p.snapshot.Config.Servers[server.Name].Trust}
		row.draw(cmp.Or(byServer[server.Name], new(traffic)))
		page.Servers = append(page.Servers, row)
	}
	p.show("upstreams", "Upstreams", page)
}

func countTraffic(lines []audit.Line) map[string]*traffic {
	byServer := map[string]*traffic{}
	for _, line := range lines {
		age := int(time.Since(line.Time) / time.Minute)
		if age < 0 || age >= trafficMinutes {
			continue
		}
		if byServer[line.Server] == nil {
			byServer[line.Server] = new(traffic)
		}
		minute := &byServer[line.Server][trafficMinutes-1-age]
		minute.calls++
		if line.Outcome != "ok" && line.Outcome != "input_required" && !strings.HasPrefix(line.Outcome, "approval_") {
			minute.failures++
		}
	}
	return byServer
}

func (u *upstreamRow) draw(minutes *traffic) {
	busiest := 1
	for _, minute := range minutes {
		u.Calls += minute.calls
		u.Failures += minute.failures
		busiest = max(busiest, minute.calls)
	}
	for i, minute := range minutes {
		u.Bars = append(u.Bars, bar{X: 10*i + 1, Y: 100 - 100*minute.calls/busiest, FailedY: 100 - 100*minute.failures/busiest})
	}
}

func (ps pages) reconnect(p *pageRequest) {
	if _, err := ps.Admin.Servers.Reconnect(web.PathValue(p.r, "name")); err != nil {
		p.fail(fmt.Errorf("it was not reconnected: %w", err))
		return
	}
	p.goTo("upstreams")
}
