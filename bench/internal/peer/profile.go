package peer

import (
	"errors"
	"os"
	"runtime/pprof"
)

// Profiled calls work, and writes its profile to the file in $CPUPROFILE if that is set.
func Profiled(work func() error) error {
	name := os.Getenv("CPUPROFILE")
	if name == "" {
		return work()
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(out); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, out.Close())
}
