// Package proptest runs property tests repeatably.
package proptest

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Check is [rapid.Check] with a fixed seed and so many cases, unless the command
// line gives -rapid.seed or -rapid.checks, or the environment RAPID_SEED or
// RAPID_CHECKS. The test must not be parallel.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks} {
		f := flag.Lookup(name)
		variable := strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
		if f.Value.String() != f.DefValue || os.Getenv(variable) != "" {
			continue
		}
		if err := f.Value.Set(strconv.Itoa(value)); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = f.Value.Set(f.DefValue) }()
	}
	rapid.Check(t, property)
}
