package mcptest

import (
	"context"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// Valkey is a real server on a loopback port, whose data outlasts a Stop.
type Valkey struct {
	Port, URL string

	t       testing.TB
	args    []string
	program *Program
}

// FreePort returns a port that nothing listens on. It is below the ephemeral range, so no connection takes it meanwhile.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(20000 + rand.IntN(12000))
		if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port); err == nil &&
			listener.Close() == nil {
			return port
		}
	}
	t.Fatal("no free port")
	return ""
}

// StartValkey skips the test if there is no valkey-server. PORT in an argument stands for its port.
func StartValkey(t testing.TB, args ...string) *Valkey {
	t.Helper()
	if _, err := exec.LookPath("valkey-server"); err != nil {
		t.Skip("valkey-server is not on the PATH; 'make tools' installs it for 'make test'")
	}
	v := &Valkey{Port: FreePort(t), t: t}
	v.URL = "redis://127.0.0.1:" + v.Port
	v.args = []string{"--bind", "127.0.0.1", "--port", v.Port, "--dir", t.TempDir(), "--appendonly", "yes", "--save", ""}
	for _, arg := range args {
		v.args = append(v.args, strings.ReplaceAll(arg, "PORT", v.Port))
	}
	v.Start()
	return v
}

// Start starts the server again after a Stop.
func (v *Valkey) Start() {
	v.program = Launch(v.t, exec.CommandContext(context.Background(), "valkey-server", v.args...))
	v.program.Await(v.t, "Ready to accept connections")
}

// Stop kills the server.
func (v *Valkey) Stop() {
	_ = v.program.Cmd.Process.Kill()
	<-v.program.Done
}

// Do runs a command with valkey-cli, and returns what that prints.
func (v *Valkey) Do(command ...string) string {
	v.t.Helper()
	said, err := exec.CommandContext(v.t.Context(), "valkey-cli",
		append([]string{"-p", v.Port}, command...)...).CombinedOutput()
	if err != nil {
		v.t.Fatalf("%s: %v: %s", command, err, said)
	}
	return string(said)
}
