package launch

import (
	"os/exec"
	"syscall"
)

func startInOwnGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

func signalGroup(leader int, signal syscall.Signal) {
	_ = syscall.Kill(-leader, signal) // It fails only if the group has just gone.
}
