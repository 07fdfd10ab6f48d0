package deadletter

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/versioned"
)

const maxReasonBytes = 4096

// An entry is a letter with what a sink keeps beside it. Either pointer may be nil:
// release 1 stored neither, and only a stage traces rows.
type entry struct {
	Letter
	History *history
	Trace   *trace
}

// size returns about how much memory the entry takes.
func (e *entry) size() int {
	const fixed = 1024 // its structs, its history, and its short texts
	size := fixed + len(e.Payload) + len(e.Header) + len(e.Reason)
	if e.Raw != nil {
		size += len(e.Raw.Payload) + len(e.Raw.Header)
	}
	if e.Trace != nil {
		size += len(e.Trace.Source)
	}
	return size
}

type entryJSON struct {
	letterJSON
	History *history `json:"history,omitempty"`
	Trace   *trace   `json:"trace,omitempty"`
}

// line returns the entry as a line of JSON Lines.
func (e *entry) line() ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(entryJSON{e.forJSON(), e.History, e.Trace})
	return line.Bytes(), err
}

func parseEntries(lines []byte) ([]*entry, error) {
	var entries []*entry
	number := 0
	for line := range bytes.Lines(lines) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var in entryJSON
		if err := versioned.DecodeKind("dead-letter", line, format, &in); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		entries = append(entries, &entry{in.letter(), in.History, in.Trace})
	}
	return entries, nil
}

// newEntry returns a letter that has no id yet. It borrows the payload of r.
func newEntry(stage string, r medallion.Rejected, now time.Time) *entry {
	return &entry{Letter: Letter{
		Stage:      text(stage),
		Step:       text(r.Step),
		Origin:     text(r.Origin),
		Reason:     reasonText(r.Reason),
		Header:     text(r.Header),
		Payload:    r.Payload,
		RejectedAt: now,
	}}
}

// idOf returns the id of a record's letter. place tells it from others with the same
// payload.
func idOf(stage string, r medallion.Rejected, place string) string {
	sum := hashOf([]string{stage, r.Step, place}, r.Payload)
	return hex.EncodeToString(sum[:])
}

func hashOf(parts []string, payload []byte) [16]byte {
	var identity []byte
	for _, part := range parts {
		identity = append(binary.AppendUvarint(identity, uint64(len(part))), part...)
	}
	return xxh3.Hash128(append(identity, payload...)).Bytes()
}

// timeOf returns the time as a table can hold it.
func timeOf(c medallion.Clock) time.Time { return c.Now().UTC().Truncate(time.Microsecond) }

// text makes a string fit for a table, which holds only UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func reasonText(reason error) string {
	if reason == nil {
		return "no reason was given"
	}
	s := reason.Error()
	return text(s[:min(len(s), maxReasonBytes)])
}
