package commit

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/zstd"

	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
)

// Every snapshot of ours carries all of the table's checkpoints in its summary,
// which a rollback takes back with the rows. The table's properties repeat the
// newest ones, because other engines' snapshots carry none, and ours expire.
const (
	checkpointPrefix = "medallion.checkpoint."

	// maxUnpacked is how many checkpoints a summary lists one by one. Beyond that it packs
	// those that its commit has not moved, since every commit writes all summaries again.
	maxUnpacked = 8

	// packKey is that of a checkpoint with no name, which release 1 carries on as it is.
	// The pack's format is one that release 1 refuses in a checkpoint.
	packKey    = checkpointPrefix
	packFormat = 2

	maxPackBytes = 64 << 20
)

// Lost is the value of a checkpoint after a rollback to a snapshot whose own
// value has expired.
const Lost = "lost"

// A pack is checkpoints by name, as JSON that zstd has compressed.
type pack struct {
	Format int    `json:"format"`
	Packed []byte `json:"packed"`
}

// Neither fails with these options.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		return e
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPackBytes))
		return d
	})
)

// Checkpoints returns the value of each checkpoint as of the view's snapshot. One that
// cannot be read is [Lost], and the table then takes no commit.
func Checkpoints(view *scan.View) map[string]string {
	values, err := readCheckpoints(view)
	if err != nil {
		values, _ = StoredCheckpoints(view.Meta.Properties())
		markLost(values)
	}
	return values
}

func markLost(values map[string]string) {
	for name := range values {
		values[name] = Lost
	}
}

func readCheckpoints(view *scan.View) (map[string]string, error) {
	var oldest *table.Snapshot
	for oldest = range view.Ancestors() {
		if Ours(oldest) {
			return StoredCheckpoints(oldest.Summary.Properties)
		}
	}
	ledger := readLedger(view.Meta)
	if oldest == nil || len(ledger) == 0 || oldest.SequenceNumber <= 1 ||
		len(ledger) < ledgerSize && oldest.SequenceNumber < ledger[0].sequence {
		return map[string]string{}, nil // The history here began before our first commit.
	}

	// Only other engines' snapshots remain. The properties hold if our last
	// commit can be among their expired ancestors. A missing parent proves
	// nothing: PyIceberg clears the link when it expires the parent.
	values, err := StoredCheckpoints(view.Meta.Properties())
	last := ledger[len(ledger)-1]
	gap := oldest.SequenceNumber - last.sequence
	followsAnother := gap == 1 && oldest.ParentSnapshotID != nil && *oldest.ParentSnapshotID != last.id
	if gap < 1 || followsAnother {
		markLost(values)
	}
	return values, err
}

// StoredCheckpoints returns the checkpoints in a summary or a table's properties. After an
// error it returns those that are not packed.
func StoredCheckpoints(props iceberg.Properties) (map[string]string, error) {
	values, err := unpack(props[packKey])
	for key, value := range props {
		if name, ok := strings.CutPrefix(key, checkpointPrefix); ok && key != packKey {
			values[name] = value
		}
	}
	return values, err
}

func unpack(text string) (map[string]string, error) {
	values := map[string]string{}
	if text == "" {
		return values, nil
	}
	var (
		p        pack
		contents []byte
		packed   map[string]string
	)
	err := versioned.Decode([]byte(text), packFormat, &p)
	if err == nil {
		contents, err = unpacker().DecodeAll(p.Packed, nil)
	}
	if err == nil {
		err = json.Unmarshal(contents, &packed)
	}
	if err != nil {
		return values, fmt.Errorf("the checkpoints in its latest snapshot cannot be read: %w", err)
	}
	maps.Copy(values, packed)
	return values, nil
}

// checkpointEntries record a table's checkpoints after a commit.
type checkpointEntries struct {
	summary, properties iceberg.Properties
	stale               []string // the table properties that no longer belong
}

func recordCheckpoints(head *scan.View, changes map[string]string) (checkpointEntries, error) {
	e := checkpointEntries{summary: iceberg.Properties{}, properties: iceberg.Properties{}}
	values, err := readCheckpoints(head)
	if err != nil {
		return e, err
	}
	maps.Copy(values, changes)
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })

	idle := map[string]string{}
	for name, value := range values {
		e.properties[checkpointPrefix+name] = value
		if _, moved := changes[name]; moved || len(values) <= maxUnpacked {
			e.summary[checkpointPrefix+name] = value
		} else {
			idle[name] = value
		}
	}
	if len(idle) > 0 {
		contents, _ := json.Marshal(idle) // Strings and bytes always marshal.
		text, _ := json.Marshal(pack{packFormat, packer().EncodeAll(contents, nil)})
		e.summary[packKey] = string(text)
	}
	for key := range head.Meta.Properties() {
		if strings.HasPrefix(key, checkpointPrefix) && e.properties[key] == "" {
			e.stale = append(e.stale, key)
		}
	}
	return e, nil
}
