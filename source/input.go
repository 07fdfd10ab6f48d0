package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/textfile"
)

// An input is an open file, up to the size that it had when it was opened.
type input struct {
	*io.SectionReader
	name, path string
	target     string // as in [fileProgress]
	info       fs.FileInfo
	format     format
	close      func()
}

// A format is a way to store rows in a file.
type format int

const (
	asText format = iota
	asParquet
	asAvro
)

var errNotRegular = errors.New("it is not a regular file")

func (f listed) open(ctx context.Context) (*input, error) {
	if f.bucket != nil {
		return f.bucket.open(ctx, f)
	}
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() { // Opening a pipe would block.
		return nil, errNotRegular
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return newInput(f, file, info, func() { _ = file.Close() }), nil // Closing after a read has nothing to report.
}

func newInput(f listed, contents io.ReaderAt, info fs.FileInfo, done func()) *input {
	in := &input{name: f.name, path: f.path, info: info, close: done}
	in.SectionReader = io.NewSectionReader(contents, 0, info.Size())
	var head, tail [4]byte
	_, _ = in.ReadAt(head[:], 0) // A file that cannot be read fails later, with the cause.
	_, _ = in.ReadAt(tail[:], in.Size()-4)
	switch {
	case string(head[:]) == avrodata.Magic:
		in.format = asAvro
	case string(head[:]) == "PAR1" && head == tail:
		in.format = asParquet
	case in.Size() > 0:
		in.format = formatOf(f.name)
	}
	return in
}

// formatOf returns what a name says of its file.
func formatOf(name string) format {
	switch textfile.Extension(name) {
	case ".parquet", ".parq", ".pq":
		return asParquet
	case ".avro":
		return asAvro
	}
	return asText
}

// isKnown reports whether a name shows a format that can be read.
func isKnown(name string) bool { return textfile.Known(name) || formatOf(name) != asText }

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.As(err, new(refusal)) {
		return wrap(err)
	}
	return fmt.Errorf("source: file %q: %w", name, err)
}

// A refusal is an error from [medallion.Reject], which need not be told the file.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (in *input) reject(ctx context.Context, line int64, bad medallion.Rejected) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bad.Origin = origin.InFile(in.name, line)
	if err := medallion.Reject(ctx, bad); err != nil {
		return refusal{err}
	}
	return nil
}

// A piece is a batch, and the position after it.
type piece[P any] struct {
	rec   arrow.RecordBatch
	after P
}

// A chunk is some rows of a file. Its position counts the rows of a Parquet file
// as lines.
type chunk = piece[textfile.Position]

// ahead runs a stream one piece ahead of its consumer, on another core. The
// consumer releases each batch.
func ahead[P any](pieces iter.Seq2[piece[P], error]) iter.Seq2[piece[P], error] {
	type item struct {
		piece[P]
		err error
	}
	return func(yield func(piece[P], error) bool) {
		items, stop := make(chan item), make(chan struct{})
		go func() {
			defer close(items)
			for p, err := range pieces {
				items <- item{p, err}
				select {
				case <-stop:
					return
				default:
				}
			}
		}()
		defer func() {
			close(stop)
			for it := range items {
				if it.err == nil {
					it.rec.Release()
				}
			}
		}()
		for it := range items {
			if !yield(it.piece, it.err) || it.err != nil {
				return
			}
		}
	}
}
