// Package heap sets the pace of the garbage collector for the command line, unless GOGC does.
//
// It is a package so as to be initialised early: Go takes packages in the order of their
// paths, and one that iceberg-go imports for Substrait parses YAML in its own initialisation.
package heap

import (
	"os"
	"runtime/debug"
)

// ballast spares a short run most of its collections. It is never touched, so it takes no memory.
var ballast []byte //nolint:unused // Its only use is to be held.

func init() {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 96<<20)
		debug.SetGCPercent(50) // A large heap is mostly columns, which are cheap to collect.
	}
}
