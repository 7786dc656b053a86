package descriptors

import (
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestOnlyTheProcesssOwnLackIsAShortage(t *testing.T) {
	dialling := func(errno error) error { return &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)} }
	for err, want := range map[error]bool{
		dialling(syscall.EMFILE):                                            true,
		dialling(syscall.ENOBUFS):                                           true,
		dialling(syscall.EADDRNOTAVAIL):                                     true,
		&os.PathError{Op: "fork/exec", Err: syscall.EAGAIN}:                 true,
		errors.Join(nil, os.NewSyscallError("pipe2", syscall.ENFILE)):       true,
		&net.DNSError{Err: "dial udp: socket: " + syscall.EMFILE.Error()}:   true,
		&net.DNSError{Err: "no such host"}:                                  false,
		dialling(syscall.ECONNREFUSED):                                      false,
		errors.New("it answered HTTP 500: " + syscall.EMFILE.Error() + "."): false,
	} {
		if got := IsShortage(err); got != want {
			t.Errorf("%v: got %v", err, got)
		}
	}
}

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Load(mcptest.WriteFile(t, t.TempDir(), "config.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

const threeServers = `mcp_servers:
  url: {url: "http://127.0.0.1:1"}
  child: {command: x}
  small: {url: "http://127.0.0.1:1", pool: {max_sessions: 2, max_in_flight: 2}}
`

func TestTheCapsTogetherFitTheLimit(t *testing.T) {
	for _, limit := range []int{128, 256, 1024, 4096, 65536} {
		cfg := load(t, threeServers)
		plan := Fit(cfg, limit, Plan{})
		url, child, small := cfg.Servers["url"].Pool, cfg.Servers["child"].Pool, cfg.Servers["small"].Pool
		held := cfg.Limits.Connections + plan.OpsConnections + 6*(child.MaxSessions+1) +
			url.MaxSessions + 2*url.MaxInFlight + small.MaxSessions + 2*small.MaxInFlight
		if held > limit-32 || held < limit/2 {
			t.Errorf("limit %d: the caps admit %d: %q", limit, held, plan.Lowered)
		}
		if streams := cfg.Limits.Streams; streams < 1 || streams > cfg.Limits.Connections*5/6+1 {
			t.Errorf("limit %d: %d streams on %d connections", limit, streams, cfg.Limits.Connections)
		}
		if small.MaxSessions != 2 || small.MaxInFlight != 2 {
			t.Errorf("limit %d: a pool within its share became %+v", limit, small)
		}
		if lowered := Fit(load(t, threeServers), plan.Needed, Plan{}).Lowered; lowered != nil {
			t.Errorf("the advised limit of %d still lowers %q", plan.Needed, lowered)
		}
	}
}

func TestATinyLimitLeavesOneOfEach(t *testing.T) {
	cfg := load(t, threeServers)
	Fit(cfg, 20, Plan{})
	pool := cfg.Servers["url"].Pool
	got := []int{cfg.Limits.Connections, cfg.Limits.Streams, pool.MaxSessions, pool.MaxInFlight}
	if !slices.Equal(got, []int{1, 1, 1, 1}) {
		t.Errorf("connections, streams, sessions and calls are %v", got)
	}
}

func TestStreamsStayBelowConfiguredConnections(t *testing.T) {
	got := Fit(load(t, "limits: {connections: 100}"), 1<<20, Plan{}).Lowered
	if want := []string{"limits.streams 50000 to 50"}; !slices.Equal(got, want) {
		t.Errorf("lowered %q, want %q", got, want)
	}
}

func TestAddingAServerLeavesTheOthersPoolsAlone(t *testing.T) {
	before := load(t, threeServers)
	plan := Fit(before, 1024, Plan{})
	after := load(t, threeServers+"  added: {command: y}")
	Fit(after, 1024, plan)
	for name, server := range before.Servers {
		if got := after.Servers[name].Pool; got != server.Pool {
			t.Errorf("%s: the pool went from %+v to %+v", name, server.Pool, got)
		}
	}
	if after.Limits.Connections >= before.Limits.Connections {
		t.Errorf("connections went from %d to %d", before.Limits.Connections, after.Limits.Connections)
	}
}
