// Package fuzztest feeds damaged input to the readers of stored formats.
package fuzztest

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"runtime/metrics"
	"slices"
	"testing"
)

// maxAllocated is far more than any sample needs, and less than a damaged length asks for.
const maxAllocated = 256 << 20

const maxEdits = 3

// A Format is the samples of one stored format, and the use of its reader.
type Format struct {
	Name    string
	Samples [][]byte

	// Check reads stored, and returns the reader's refusal. Otherwise it tests what was read.
	Check func(t *testing.T, stored []byte) error
}

// Samples returns the contents of some files.
func Samples(t testing.TB, paths ...string) (samples [][]byte) {
	t.Helper()
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		samples = append(samples, contents)
	}
	return samples
}

// Fuzz runs a target whose first argument picks one of formats.
func Fuzz(f *testing.F, formats []Format) {
	for i, format := range formats {
		for _, sample := range format.Samples {
			f.Add(uint8(i), sample, []byte{})
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, stored, edits []byte) {
		// Few changes of bytes leave JSON well formed, so values are also replaced whole.
		for edits = edits[:min(len(edits), 2*maxEdits)]; len(edits) >= 2; edits = edits[2:] {
			if spans := valuesOf(stored); len(spans) > 0 {
				stored = replace(stored, spans[int(edits[0])%len(spans)], oddValues[int(edits[1])%len(oddValues)])
			}
		}
		_ = formats[int(choice)%len(formats)].read(t, stored)
	})
}

// Sweep checks that each sample opens, and then gives its reader each of the simplest kinds of damage.
func Sweep(t *testing.T, formats []Format) {
	for _, format := range formats {
		t.Run(format.Name, func(t *testing.T) {
			for _, sample := range format.Samples {
				if err := format.read(t, sample); err != nil {
					t.Fatalf("a sample is refused: %v", err)
				}
				for _, damaged := range damages(sample) {
					_ = format.read(t, damaged)
				}
			}
		})
	}
}

func (f Format) read(t *testing.T, stored []byte) error {
	passed := false
	defer func() {
		if !passed {
			t.Logf("%s: %q", f.Name, stored)
		}
	}()
	before := allocated()
	err := f.Check(t, bytes.Clone(stored))
	if took := allocated() - before; took > maxAllocated {
		t.Fatalf("%d bytes took %d MiB to read", len(stored), took>>20)
	}
	passed = true
	return err
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func damages(sample []byte) (damaged [][]byte) {
	for _, span := range valuesOf(sample) {
		for _, value := range oddValues {
			damaged = append(damaged, replace(sample, span, value))
		}
	}
	if damaged != nil {
		return damaged
	}
	for at := range sample {
		changed := bytes.Clone(sample)
		changed[at] ^= 0x7F
		damaged = append(damaged, changed)
	}
	return damaged
}

var (
	oddValues  = []string{`null`, `-1`, `0`, `9223372036854775807`, `-9223372036854775808`, `""`, `[]`, `{}`}
	valueStart = regexp.MustCompile(`[:,\[]\s*`)
)

// valuesOf returns where the values within a JSON object start and end.
func valuesOf(text []byte) (spans [][2]int) {
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil
	}
	for _, match := range valueStart.FindAllIndex(text, 256) {
		start := match[1]
		var value json.RawMessage
		err := json.NewDecoder(bytes.NewReader(text[start:])).Decode(&value)
		end := start + len(value)
		if isKey := bytes.HasPrefix(text[end:], []byte(":")); err == nil && !isKey {
			spans = append(spans, [2]int{start, end})
		}
	}
	return spans
}

func replace(text []byte, span [2]int, value string) []byte {
	return slices.Concat(text[:span[0]], []byte(value), text[span[1]:])
}
