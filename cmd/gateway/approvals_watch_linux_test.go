package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// watchAtTerminal runs 'approvals watch' on a pseudo-terminal. stop calls end, and checks how the command has left.
func watchAtTerminal(t *testing.T, env []string) (screen *mcptest.Program, press func(string), stop func(end func())) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	before, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	check(err)

	cmd := exec.CommandContext(t.Context(), binary, "approvals", "watch")
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	check(cmd.Start())
	screen = &mcptest.Program{Cmd: cmd}
	go func() { _, _ = io.Copy(screen, keyboard) }()
	t.Cleanup(func() {
		_ = tty.Close()
		_ = keyboard.Close()
		t.Log(screen.Output())
	})
	screen.Await(t, "Watching")
	press = func(keys string) {
		_, err := keyboard.WriteString(keys)
		check(err)
	}
	return screen, press, func(end func()) {
		end()
		check(cmd.Wait())
		if after, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); err != nil || *after != *before {
			t.Errorf("the terminal is left as %+v (%v), want %+v", after, err, before)
		}
	}
}

func TestWatchDecidesEachRequestWithAKey(t *testing.T) {
	t.Parallel()
	g := serveGated(t)
	screen, press, stop := watchAtTerminal(t, g.env)
	shown := func(path string) string {
		t.Helper()
		id := g.request(path)
		screen.Await(t, `(?s)Request: +`+id+`.*\[q\] quit`)
		return id
	}

	press("a") // before the request is shown, so it must not count
	id := shown("/repo/denied")
	press("d")
	screen.Await(t, id+": write on up is denied")

	id = shown("/repo/elsewhere")
	g.run("approvals deny "+id, 0)
	screen.Await(t, "Decided elsewhere")

	shown("/other/skipped")
	press("s")
	screen.Await(t, "Skipped")

	_ = g.Cmd.Process.Kill()
	<-g.Done
	screen.Await(t, "Trying again")
	g.serve(g.Config)
	id = shown("/repo/once")
	press("a")
	screen.Await(t, id+": write on up is approved")

	shown("/repo/folder")
	press("f")
	screen.Await(t, "The standing approval lasts")
	g.wantRuns("/repo/another")
	stop(func() { press("q") })
}

func TestWatchRestoresTheTerminalWhenInterrupted(t *testing.T) {
	t.Parallel()
	g := serveGated(t)
	_, press, stop := watchAtTerminal(t, g.env)
	stop(func() { press("\x03") })
	screen, _, stop := watchAtTerminal(t, g.env)
	stop(func() { _ = screen.Cmd.Process.Signal(syscall.SIGTERM) })
}
