//go:build unix

package main

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// timeProcess measures a whole process. A child's peak starts from its parent's, which is
// why the large Python process does not start it.
func timeProcess(command []string) (measurement, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return measurement{}, err
	}
	kib := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	return measurement{Seconds: time.Since(began).Seconds(), PeakMB: float64(kib) * 1024 / 1e6}, nil
}
