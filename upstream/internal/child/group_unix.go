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
// given to another while any of them is left.
func killGroup(leader *os.Process, _ <-chan struct{}) {
	group := -leader.Pid
	// The leader may have moved to another group.
	defer func() { _ = leader.Kill() }()
	if syscall.Kill(group, syscall.SIGTERM) != nil {
		return
	}
	for deadline := time.Now().Add(termGrace); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if syscall.Kill(group, 0) != nil {
			return
		}
	}
	_ = syscall.Kill(group, syscall.SIGKILL)
}

// watchdogScript waits on a pipe that only the gateway holds. The kernel closes
// that pipe however the gateway dies, even by SIGKILL.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -TERM "-$1" || exit; sleep 2; kill -KILL "-$1"`

// startWatchdog starts a shell that ends the group if the gateway dies, and
// returns a function that dismisses it. There is no watchdog without /bin/sh,
// which is missing only from minimal containers, and those end with the gateway.
func startWatchdog(group int) (stop func()) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "mcp-gateway-watchdog", strconv.Itoa(group)) //nolint:noctx // it must outlive every context
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}, "/", newProcessGroup()
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
		return func() {}
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}
