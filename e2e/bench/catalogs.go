//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
)

// This file measures what many users and many roles cost the catalog.

const (
	sharedTools, ownTools = 10_000, 50
	listeningRoles        = 1000
	// maxUsersResident is the most, in MiB, that the gateway may hold with all of its users.
	maxUsersResident = 300
	// usersFreedAfter covers the shortest idle time of a user's instance, and the sweep that follows.
	usersFreedAfter = 100 * time.Second
)

func measureCatalogs(within func(work, func(*arena) error) error) error {
	fmt.Println("\n| Users of a per-user upstream, beside 10,000 shared tools | Resident before, MiB | With them, MiB | " +
		"KiB a user | Once they are idle, MiB | Of which mapped files, MiB |\n|---|--:|--:|--:|--:|--:|")
	err := within(work{name: "catalogs, users"}, (*arena).measureUsers)
	fmt.Println("\n| One tool changes, with 1,000 roles listening | CPU, ms | All have heard, ms | " +
		"A revoked key passes, ms | Its stream lasts, ms | Reading that config alone, ms |\n|---|--:|--:|--:|--:|--:|")
	for _, tools := range []int{ownTools, sharedTools - 1} {
		err = errors.Join(err, within(work{name: "catalogs, roles", tools: tools}, (*arena).measureRoles))
	}
	return err
}

func keyOf(user int) string { return fmt.Sprint(key, "-", user) }

// keysOf returns the auth section for so many users.
func keysOf(users int) string {
	var keys strings.Builder
	keys.WriteString("auth:\n  api_keys:\n")
	for i := range users {
		fmt.Fprintf(&keys, "    - {subject: user%d, key: %s}\n", i, keyOf(i))
	}
	return keys.String()
}

// startAlone runs a gateway until the arena is closed.
func (a *arena) startAlone(text string) (*contender, error) {
	p, err := launchGateway(a.gateway, a.dir, text, "")
	if err != nil {
		return nil, err
	}
	g := &contender{process: p}
	a.contenders = append(a.contenders, g)
	return g, nil
}

// listAndCall has a user list every tool, search, and call one of their own.
func listAndCall(address string, user int, buffer *bytes.Buffer) error {
	c, err := target{address: address, path: "/mcp", token: keyOf(user), prefix: "own__"}.connect()
	if err != nil {
		return err
	}
	defer c.conn.Close()
	c.response = *buffer
	err = errors.Join(c.call("", sharedTools+ownTools), c.call("echo", 0))
	*buffer = c.response
	if err != nil {
		return err
	}
	searcher, err := target{address: address, path: "/mcp/search", token: keyOf(user)}.connect()
	if err != nil {
		return err
	}
	defer searcher.conn.Close()
	_, err = searcher.post("", `{"jsonrpc":"2.0","id":1,"method":"tools/call",`+
		`"params":{"name":"search_tools","arguments":{"query":"own echo"}}}`)
	if err == nil && !bytes.Contains(searcher.response.Bytes(), []byte("own__echo")) {
		err = fmt.Errorf("a wrong reply to a search: %.300s", &searcher.response)
	}
	return err
}

func (a *arena) measureUsers() error {
	g, err := a.startAlone(keysOf(a.users+1) + fmt.Sprintf(`views: {search: {search: true}}
mcp_servers:
  shared: {url: "http://%s/mcp?tools=%d"}
  own: {url: "http://%[1]s/mcp?tools=%[3]d", catalog: user, pool: {session_idle_timeout: 60}}
`, a.upstream, sharedTools, ownTools))
	if err != nil {
		return err
	}
	// One more user is there throughout, so that what all users share is counted before the rest come.
	var buffer bytes.Buffer
	keepBusy := func(duration time.Duration) error {
		for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			if err := listAndCall(g.address, a.users, &buffer); err != nil {
				return err
			}
		}
		return nil
	}
	if err := keepBusy(2 * time.Second); err != nil {
		return err
	}
	before := g.memory("VmRSS")
	if err := visitAll(g.address, a.users, &buffer); err != nil {
		return err
	}
	with := g.memory("VmRSS")
	if err := keepBusy(usersFreedAfter); err != nil {
		return err
	}
	fmt.Printf("| %d | %.0f | %.0f | %.0f | %.0f | %.0f |\n",
		a.users, before, with, (with-before)*1024/float64(a.users), g.memory("VmRSS"), g.memory("RssFile"))
	if with >= maxUsersResident {
		return fmt.Errorf("%s: %.0f MiB resident is not under %d", a.name, with, maxUsersResident)
	}
	return nil
}

// visitAll has each user list and call. On a slow machine the first would be freed
// before the last has come, so those who have been are kept active with a call.
func visitAll(address string, users int, buffer *bytes.Buffer) error {
	refreshed := time.Now()
	for user := range users {
		if err := listAndCall(address, user, buffer); err != nil {
			return err
		}
		if time.Since(refreshed) < 30*time.Second {
			continue
		}
		for earlier := range user {
			c, err := target{address: address, path: "/mcp", token: keyOf(earlier)}.connect()
			if err != nil {
				return err
			}
			_ = c.conn.Close() // the handshake was enough
		}
		refreshed = time.Now()
	}
	return nil
}

// startAnnouncer stands in front of the upstream, and sends list_changed for each value on changes.
func startAnnouncer(upstream string, changes <-chan struct{}) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case <-changes:
				fmt.Fprint(w, `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`+"\n\n")
			case <-r.Context().Done():
				return
			}
		}
	}))
}

// rolesConfig gives each user a rule, and so a role, of their own.
func (a *arena) rolesConfig(announcer string) string {
	var rules strings.Builder
	for i := range listeningRoles {
		fmt.Fprintf(&rules, "  - {who: \"user:user%d\", match: \"*/tools/*_%d_*\", action: deny}\n", i, i)
	}
	return keysOf(listeningRoles) + fmt.Sprintf(`rules:
%s  - {match: "*", action: allow}
mcp_servers:
  steady: {url: "http://%s/mcp?tools=%d"}
  changing: {url: "%s/mcp?churn&tools=%d"}
`, &rules, a.upstream, sharedTools-a.tools, announcer, a.tools)
}

// awaitLine reads a stream up to a line that has text.
func (c *caller) awaitLine(text string) error {
	_ = c.conn.SetReadDeadline(time.Now().Add(5 * time.Minute))
	for {
		line, err := c.reader.ReadString('\n')
		if err != nil || strings.Contains(line, text) {
			return err
		}
	}
}

func awaitChange(listeners []*caller) error {
	for _, c := range listeners {
		if err := c.awaitLine("tools/list_changed"); err != nil {
			return fmt.Errorf("waiting for list_changed: %w", err)
		}
	}
	return nil
}

func (a *arena) measureRoles() error {
	changes := make(chan struct{})
	announcer := startAnnouncer(a.upstream, changes)
	defer announcer.Close()
	defer announcer.CloseClientConnections()
	g, err := a.startAlone(a.rolesConfig(announcer.URL))
	if err != nil {
		return err
	}
	defer announcer.Listener.Close() // or the gateway would open its stream again
	for user := range listeningRoles {
		c, err := target{address: g.address, path: "/mcp", token: keyOf(user)}.connect()
		if err != nil {
			return err
		}
		g.callers = append(g.callers, c)
		if err := c.listen(); err != nil {
			return err
		}
	}
	time.Sleep(2 * time.Second)

	before, started := g.cpu(), time.Now()
	for range a.rounds {
		changes <- struct{}{}
		if err := awaitChange(g.callers); err != nil {
			return err
		}
	}
	heard := time.Since(started) / time.Duration(a.rounds)
	cpu := (g.cpu() - before) / time.Duration(a.rounds)

	changes <- struct{}{}
	time.Sleep(heard / 4) // so that the change is being published
	passes, lasts, err := a.revokeFirstKey(g)
	if err != nil {
		return err
	}
	started = time.Now()
	if _, err := config.Load(filepath.Join(a.dir, "config.yaml")); err != nil {
		return err
	}
	fmt.Printf("| In a list of %d, of 10,000 in all | %d | %d | %d | %d | %d |\n", a.tools+1, cpu.Milliseconds(),
		heard.Milliseconds(), passes.Milliseconds(), lasts.Milliseconds(), time.Since(started).Milliseconds())
	return nil
}

// revokeFirstKey returns the times from the signal to reload until the key is refused, and until its stream has ended.
func (a *arena) revokeFirstKey(g *contender) (passes, lasts time.Duration, _ error) {
	path := filepath.Join(a.dir, "config.yaml")
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, 0, err
	}
	c, err := target{address: g.address, path: "/mcp", token: keyOf(0), prefix: "steady__"}.connect()
	if err != nil {
		return 0, 0, err
	}
	defer c.conn.Close()
	text = bytes.Replace(text, []byte(keysOf(1)), []byte(keysOf(0)), 1)
	started := time.Now()
	if err := errors.Join(os.WriteFile(path, text, 0o600), g.cmd.Process.Signal(syscall.SIGHUP)); err != nil {
		return 0, 0, err
	}
	for ; err == nil && time.Since(started) < 5*time.Minute; time.Sleep(time.Millisecond) {
		err = c.call("echo", 0)
	}
	if err == nil || !strings.Contains(err.Error(), "401") {
		return 0, 0, errors.Join(errors.New("the revoked key was not refused with 401"), err)
	}
	passes = time.Since(started)
	if err := g.callers[0].awaitLine("no line has this"); errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, 0, errors.New("the revoked key's stream did not end")
	}
	return passes, time.Since(started), nil
}
