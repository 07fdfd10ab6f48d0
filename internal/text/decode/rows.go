// Package decode turns CSV, JSON and Avro records into Arrow columns.
//
// Arrow's own readers fail a whole batch on one bad record, and pass numbers
// through a float. Here each record is parsed straight into column buffers, which
// are cut back if it turns out to be bad. A record's result depends only on the
// record, its header and the options, so batch boundaries never change it.
package decode

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/encoding"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/text/avrodata"
)

const (
	// MaxRecordBytes is the default limit on the size of one record.
	MaxRecordBytes = 16 << 20

	// MaxDepth bounds the nesting of JSON objects and arrays.
	MaxDepth = 128

	// MaxColumns bounds the cells of a CSV header, and the columns inferred.
	MaxColumns = 16384

	// The NULLs of one record may take maxPadding, or paddingRatio times the limit on its
	// size. Those of a batch fill it at fullPadding.
	maxPadding   = 256 << 20
	paddingRatio = 16
	fullPadding  = 16 << 20
)

var errExpands = fmt.Errorf("the record's absent fields take more than the limit of %d MiB, or %d times MaxRecordBytes",
	maxPadding>>20, paddingRatio)

// ErrNotUTF8 completes a sentence about text in an encoding that nobody named.
var ErrNotUTF8 = errors.New(
	"is not UTF-8; save the file as UTF-8, or name its encoding with Charset or --charset, such as windows-1252")

// Options settle what text leaves open. The zero value guesses nothing.
type Options struct {
	DecimalMark byte // '.', ',' or 0
	DateOrder   DateOrder
	Location    *time.Location // of times without a zone; nil is UTC
	EpochUnit   time.Duration
	Nulls       []string
	Encoding    encoding.Encoding // of records that are not UTF-8
	MaxBytes    int

	// Strict refuses a record with a value for which there is no column.
	Strict bool

	// StraysOf, if set, names the one column within which JSON's strays are noted.
	StraysOf string

	// Exact matches names only as they are written, and takes integers and booleans only as
	// JSON spells them: "007" is text.
	Exact bool

	// RowNumbers excepts from Strict the numbers that pandas and R write in a first
	// column without a name.
	RowNumbers bool
}

// Limit returns the greatest size of a record.
func (o Options) Limit() int {
	if o.MaxBytes > 0 {
		return o.MaxBytes
	}
	return MaxRecordBytes
}

// TooLarge is the reason given for a record past the limit.
func (o Options) TooLarge() error {
	return fmt.Errorf("the record is larger than the limit of %d bytes; if it is real, raise MaxRecordBytes", o.Limit())
}

// text returns a record as UTF-8 without a byte-order mark.
func (o *Options) text(record []byte) ([]byte, error) {
	switch {
	case len(record) > o.Limit():
		return nil, o.TooLarge()
	case utf8.Valid(record):
		return TrimBOM(record), nil
	case o.Encoding == nil:
		return nil, fmt.Errorf("the record %w", ErrNotUTF8)
	}
	return o.Encoding.NewDecoder().Bytes(record)
}

// TrimBOM returns text without a leading UTF-8 byte-order mark.
func TrimBOM(text []byte) []byte {
	if len(text) >= 3 && string(text[:3]) == "\uFEFF" {
		return text[3:]
	}
	return text
}

// Rows gathers decoded records into batches. It is not safe for concurrent use.
type Rows struct {
	schema *arrow.Schema
	opts   Options
	root   *column
	json   parser
	cells  Cells

	header string
	layout *layout

	avroColumns map[*avrodata.Type][]*column
	lastAvro    *avrodata.Type
	lastColumns []*column
	avroJSON    []byte // of the record at hand

	mismatches map[*avrodata.Type]error // for each schema that has been checked
}

// A Stray is a value that has no column.
type Stray struct {
	// Path is its field's name, after those of the structs around it.
	Path string

	// Value is JSON, or else the text of a CSV cell.
	Value  []byte
	IsJSON bool
}

// New returns an empty set of rows. Columns that are not nullable are required.
func New(schema *arrow.Schema, opts Options) (*Rows, error) {
	root, err := newColumn(arrow.Field{Type: arrow.StructOf(schema.Fields()...)}, "", &padding{})
	if err != nil {
		return nil, err
	}
	if opts.Exact {
		root.matchExactly()
	}
	if opts.StraysOf != "" {
		root.quiet = true
		for _, c := range root.children {
			c.quiet = c.path != opts.StraysOf
		}
	}
	r := &Rows{schema: schema, opts: opts, root: root, avroColumns: map[*avrodata.Type][]*column{}}
	r.mismatches = map[*avrodata.Type]error{}
	r.json.strict, r.json.style = opts.Strict, style{Options: &r.opts, json: true, exact: opts.Exact}
	return r, nil
}

// Add decodes one record: CSV if it has a header, or else JSON. It borrows both.
// An error says what is wrong with the record, and leaves the rows as they were.
func (r *Rows) Add(header, record []byte) error {
	return r.attempt(func() error {
		record, err := r.opts.text(record)
		switch {
		case err != nil:
			return err
		case len(header) == 0:
			return r.json.record(r.root, record)
		}
		return r.csv(header, record)
	})
}

// attempt calls add, and takes back what that added if it fails.
func (r *Rows) attempt(add func() error) error {
	n, padded := r.root.n, r.root.padding.bytes
	r.root.padding.limit = padded + max(maxPadding, paddingRatio*r.opts.Limit())
	r.json.strays, r.avroJSON = r.json.strays[:0], r.avroJSON[:0]
	err := add()
	if err != nil {
		r.root.truncate(n)
		r.root.padding.bytes = padded
	}
	return err
}

// Strays lends the values of the last record that have no column, until the next. NULLs
// are no values. After an error it has those that came before the fault.
func (r *Rows) Strays() []Stray { return r.json.strays }

// Len returns the number of rows.
func (r *Rows) Len() int { return r.root.n }

// Overhead returns about how many bytes a row of NULLs takes.
func (r *Rows) Overhead() int { return r.root.overhead() }

// Full reports whether NULLs have made the rows as large as a batch should be.
func (r *Rows) Full() bool { return r.root.padding.bytes >= fullPadding }

// Grow makes room for n more rows.
func (r *Rows) Grow(n int) {
	for _, c := range r.root.children {
		c.grow(n)
	}
}

// Batch returns the rows as a batch, which the caller releases, and starts anew.
func (r *Rows) Batch(ctx context.Context) arrow.RecordBatch {
	defer r.root.truncate(0)
	r.root.padding.bytes = 0
	rec, _ := batch.Build(r.schema, r.root.n, func(i int) (arrow.Array, error) { // The function never fails.
		return r.root.children[i].array(batch.Allocator(ctx)), nil
	})
	return rec
}
