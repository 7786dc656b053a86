//go:build unix

package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

func newProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// killGroup ends every process in the leader's group. The group's id cannot be
// reused while any of its processes is left.
func killGroup(leader *os.Process, _ <-chan struct{}) {
	group := -leader.Pid
	// The leader may have moved to another group.
	defer func() { _ = leader.Kill() }()
	if err := syscall.Kill(group, syscall.SIGTERM); err != nil {
		return
	}
	deadline := time.Now().Add(termGrace)
	for time.Now().Before(deadline) {
		if err := syscall.Kill(group, 0); err != nil {
			return // the group is empty
		}
		time.Sleep(10 * time.Millisecond)
	}
	_ = syscall.Kill(group, syscall.SIGKILL)
}

// watchdogScript waits on a pipe that only the gateway holds. The kernel closes
// that pipe however the gateway dies, even by SIGKILL.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -TERM "-$1" || exit; sleep 2; kill -KILL "-$1"`

// startWatchdog starts a shell that ends the group if the gateway dies, and
// returns a function that stops the shell, even with an error. There is no watchdog without /bin/sh,
// which is missing only from minimal containers, and those end with the gateway.
func startWatchdog(group int) (stop func(), _ error) {
	//nolint:noctx // the watchdog must outlive every context
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "mcp-gateway-watchdog", strconv.Itoa(group))
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.Dir = "/"
	cmd.SysProcAttr = newProcessGroup()
	if _, err := cmd.StdinPipe(); err != nil {
		return func() {}, err
	}
	if err := cmd.Start(); err != nil {
		return func() {}, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}
