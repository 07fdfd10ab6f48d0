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
	"github.com/medallion/medallion/internal/text/textfile"
)

// An input is an open file, up to the size that it had when it was opened.
type input struct {
	*io.SectionReader
	name    string
	target  string // as in [fileProgress]
	file    *os.File
	info    fs.FileInfo
	parquet bool
}

var errNotRegular = errors.New("it is not a regular file")

func openInput(name, path string) (*input, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // Opening a pipe would block.
		return nil, errNotRegular
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	in := &input{SectionReader: io.NewSectionReader(file, 0, info.Size()), name: name, file: file, info: info}
	var head, tail [4]byte
	_, _ = in.ReadAt(head[:], 0) // A file that cannot be read fails later, with the cause.
	_, _ = in.ReadAt(tail[:], in.Size()-4)
	in.parquet = isParquetName(name) && in.Size() > 0 || string(head[:]) == "PAR1" && head == tail
	return in, nil
}

func (in *input) close() { _ = in.file.Close() } // Closing after a read has nothing to report.

func isParquetName(name string) bool {
	ext := textfile.Extension(name)
	return ext == ".parquet" || ext == ".parq" || ext == ".pq"
}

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
