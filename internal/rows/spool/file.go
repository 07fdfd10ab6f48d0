package spool

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
)

// A File is a temporary file that only grows.
type File struct {
	dir  string
	file *os.File
	buf  *bufio.Writer
	size int64
}

// NewFile returns a file that is created in dir, or the system's temporary
// directory, when it is first written.
func NewFile(dir string) *File { return &File{dir: dir} }

func (f *File) Write(p []byte) (int, error) {
	if f.file == nil {
		file, err := createTemp(f.dir)
		if err != nil {
			return 0, err
		}
		f.file, f.buf = file, bufio.NewWriterSize(file, 64<<10)
	}
	n, err := f.buf.Write(p)
	f.size += int64(n)
	return n, spillError(err)
}

func createTemp(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "medallion-spill-*")
	if err != nil {
		return nil, spillError(err)
	}
	// Where an open file can be unlinked, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	return file, nil
}

func remove(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spilling to disk: %w", err)
}

// An Extent is a stretch of a [File].
type Extent struct{ offset, length int64 }

// Append calls write with the file, and returns the stretch that it wrote.
func (f *File) Append(write func(w io.Writer) error) (Extent, error) {
	start := f.size
	err := write(f)
	if f.buf != nil {
		err = errors.Join(err, f.buf.Flush())
	}
	return Extent{start, f.size - start}, err
}

// Section reads an extent. It is safe for concurrent use.
func (f *File) Section(e Extent) *io.SectionReader {
	return io.NewSectionReader(f.file, e.offset, e.length)
}

// Close removes the file.
func (f *File) Close() {
	if f.file != nil {
		remove(f.file)
		f.file = nil
	}
}
