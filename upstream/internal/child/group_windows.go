package child

import (
	"context"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcpgateway/mcp-gateway/internal/task"
)

func newProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killGroup ends the child. Its descendants end when the watchdog is stopped.
func killGroup(leader *os.Process, exited <-chan struct{}) {
	if !task.Await(context.Background(), exited, termGrace) {
		_ = leader.Kill()
	}
}

// startWatchdog puts the child in a job that Windows ends when its last handle
// closes: when stop is called, or when the gateway dies.
func startWatchdog(pid int) (stop func(), _ error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return func() {}, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, _ = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err == nil {
		_ = windows.AssignProcessToJobObject(job, process)
		_ = windows.CloseHandle(process)
	}
	return func() { _ = windows.CloseHandle(job) }, nil
}
