package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// exitSignalled is what shells add to the number of the signal that ended a process.
const exitSignalled = 128

// reapIfInit returns at once unless this is process 1, which inherits every
// orphan in a container. Then it runs the same command as a child, and exits as that does.
//
// It takes two processes because waiting for any child would steal the exit
// statuses of the upstreams' own.
func reapIfInit() {
	if os.Getpid() != 1 {
		return
	}
	status, err := reap()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run the gateway under process 1:", err)
		os.Exit(exitFailure)
	}
	if status.Signaled() {
		os.Exit(exitSignalled + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}

func reap() (status syscall.WaitStatus, err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	self, err := os.Executable()
	if err != nil {
		return status, err
	}
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		// In the terminal's session it would get Ctrl-C twice, and a second signal cuts the drain short.
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return status, err
	}
	go func() {
		for received := range signals {
			_ = child.Signal(received) // fails only once it has exited
		}
	}()
	for {
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == child.Pid || (err != nil && !errors.Is(err, syscall.EINTR)) {
			return status, err
		}
	}
}
