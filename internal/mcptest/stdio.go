package mcptest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const childVariable = "MCPTEST_OPTIONS"

// child describes a child that is the test's own binary, whose TestMain calls ServeIfChild.
func child(t testing.TB, options Options) *Server {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := newServer(withJournal(t, options))
	// Without GORACE, a race-enabled binary sleeps for a second as it exits.
	s.Config = fmt.Sprintf("command: %s, env: {GORACE: atexit_sleep_ms=0, %s: %s}",
		JSON(binary), childVariable, JSON(strings.ReplaceAll(JSON(s.options), "$", "$$")))
	return s
}

// ServeIfChild turns the process into the server, and never returns, if it was started as one.
func ServeIfChild() {
	var options Options
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &options) != nil {
		return
	}
	if options.Stubborn {
		signal.Ignore(syscall.SIGTERM)
	}
	var mu sync.Mutex
	send := func(line string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Println(line)
	}
	sever := func(partial string) {
		mu.Lock()
		fmt.Print(partial)
		fmt.Fprintln(os.Stderr, "fatal: told to crash")
		os.Exit(3)
	}
	if options.Banner != "" {
		send(options.Banner)
	}
	s := newServer(options)
	session := s.newSession(strconv.Itoa(os.Getpid()))
	s.attach(&stream{session: session, send: send}, "")
	lines := bufio.NewReader(os.Stdin)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		in := request{ctx: context.Background(), body: strings.TrimSpace(line), session: session, send: send, sever: sever}
		_ = json.Unmarshal([]byte(line), &in.Message)
		s.record(Entry{Session: session.id, Body: in.body})
		go s.receive(in)
	}
	if options.Stubborn {
		time.Sleep(2 * time.Minute)
	}
	os.Exit(0)
}

// Alive reports whether a process is running. One that only waits to be reaped is not.
func Alive(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return process.Signal(syscall.Signal(0)) == nil
}
