package latedata

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
)

const (
	ledgerFormat = 1
	ledgerName   = "latedata.partitions" // within the checkpoint
)

// A ledger is what the target knows of the source, as of one source snapshot.
type ledger struct {
	Format   int      `json:"format"`
	Source   string   `json:"source"` // the table's UUID
	Snapshot int64    `json:"snapshot"`
	Sequence int64    `json:"sequence"`
	By       []term   `json:"by"`
	Entries  []*entry `json:"partitions"` // in order, and never removed

	grain grain
	byKey map[string]*entry
}

// An entry is one partition. Its times are Unix milliseconds.
type entry struct {
	Values      [][]byte `json:"values"`
	Fingerprint uint64   `json:"files,omitempty"`
	Pending     bool     `json:"pending,omitempty"`
	Changed     int64    `json:"changed"`
	ChangedAt   int64    `json:"changed_at"`
	Processed   int64    `json:"processed,omitempty"`
	ProcessedAt int64    `json:"processed_at,omitempty"`

	// Runs counts the commits of the partition. It is the fence: a worker
	// commits only while it is what the worker saw before it read the source.
	Runs int64 `json:"runs,omitempty"`

	value     partition.Value
	Partition `json:"-"`
}

// openLedger decodes a stored ledger, or starts one.
func openLedger(text []byte, source *scan.View, by []string) (*ledger, error) {
	l := &ledger{Format: ledgerFormat, byKey: map[string]*entry{}}
	if err := versioned.Decode(text, ledgerFormat, l); err != nil {
		return nil, err
	}
	if id := source.Meta.TableUUID().String(); l.Source != id {
		l.Source, l.Snapshot = id, 0
		for i, t := range l.By { // A table that was created again has new column ids.
			column, _ := source.Schema.FindFieldByName(t.Column)
			l.By[i].ColumnID = column.ID
		}
	}
	if err := l.settleTerms(source, by); err != nil {
		return nil, err
	}
	var err error
	if l.grain, err = newGrain(source.Schema, l.By); err != nil {
		return nil, err
	}
	for _, e := range l.Entries {
		if e == nil || len(e.Values) != len(l.By) {
			return nil, fmt.Errorf("the state is damaged: a partition does not have the %d values of %q", len(l.By), l.By)
		}
		values := make([]iceberg.Literal, len(e.Values))
		for i, raw := range e.Values {
			if values[i], err = decodeLiteral(raw, l.grain.Fields[i].Result); err != nil {
				return nil, fmt.Errorf("a stored value of %q: %w", l.By[i], err)
			}
		}
		e.identify(l.grain.Value(values))
		if l.byKey[e.value.Key] != nil {
			return nil, fmt.Errorf("the state is damaged: it has the partition %q twice", e.Name)
		}
		l.byKey[e.value.Key] = e
	}
	return l, nil
}

// settleTerms fixes the grain on the first run, and holds later runs to it.
func (l *ledger) settleTerms(source *scan.View, by []string) error {
	if l.By != nil && len(by) == 0 {
		return nil
	}
	terms, err := parseTerms(source, by)
	if err != nil {
		return err
	}
	if l.By == nil {
		l.By = terms
	}
	sameTerm := func(a, b term) bool { return a.ColumnID == b.ColumnID && a.Transform == b.Transform }
	if !slices.EqualFunc(l.By, terms, sameTerm) {
		return fmt.Errorf("By is %q, but the target was computed by %q; use a new Name to compute it all again", terms, l.By)
	}
	return nil
}

// entry returns a partition's entry, and adds it if it is new. The caller then
// calls sort.
func (l *ledger) entry(value partition.Value) *entry {
	e := l.byKey[value.Key]
	if e == nil {
		e = &entry{}
		e.identify(value)
		l.Entries = append(l.Entries, e)
		l.byKey[value.Key] = e
	}
	return e
}

// identify says which partition an entry is, in the source's current types.
func (e *entry) identify(value partition.Value) {
	e.value = value
	e.Partition = describe(value)
	e.Values = make([][]byte, len(value.Values))
	for i, lit := range value.Values {
		if lit != nil {
			e.Values[i] = append([]byte{}, literal.Bytes(lit)...)
		}
	}
}

// sort orders the partitions by time, and then by their values with NULL first.
func (l *ledger) sort() {
	slices.SortFunc(l.Entries, func(a, b *entry) int {
		if order := a.Start.Compare(b.Start); order != 0 {
			return order
		}
		return slices.CompareFunc(a.value.Values, b.value.Values, func(x, y iceberg.Literal) int {
			switch {
			case x != nil && y != nil:
				return literal.Compare(x, y)
			case x != nil:
				return 1
			case y != nil:
				return -1
			}
			return 0
		})
	})
}

func (l *ledger) clone() *ledger {
	c := *l
	c.Entries, c.byKey = slices.Clone(l.Entries), maps.Clone(l.byKey)
	for i, e := range l.Entries {
		copied := *e
		c.Entries[i], c.byKey[e.value.Key] = &copied, &copied
	}
	return &c
}

// runs returns how often a partition has been committed.
func (l *ledger) runs(key string) int64 {
	if e := l.byKey[key]; e != nil {
		return e.Runs
	}
	return 0
}

// cascade makes every partition pending that follows one that is due.
func (l *ledger) cascade(oldest time.Time) {
	if first := slices.IndexFunc(l.Entries, func(e *entry) bool { return e.due(oldest) }); first >= 0 {
		for _, e := range l.Entries[first:] {
			e.Pending = true
		}
	}
}

// due reports whether a partition is pending and does not end before oldest.
func (e *entry) due(oldest time.Time) bool {
	return e.Pending && (e.End.IsZero() || oldest.IsZero() || e.End.After(oldest))
}
