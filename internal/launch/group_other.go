//go:build !linux

package launch

import (
	"errors"
	"os/exec"
	"syscall"
)

func startInOwnGroup(*exec.Cmd) error { return errors.New("starting servers needs Linux") }

// signalGroup is never reached, since no Process starts here.
func signalGroup(int, syscall.Signal) {}
