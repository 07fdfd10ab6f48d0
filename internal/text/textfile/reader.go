package textfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/medallion/medallion/internal/text/decode"
)

const (
	// excerptBytes is how much is kept of a record that is too large.
	excerptBytes = 1024

	// A compressed file may expand to so much between two records: empty rows, repeats
	// of the header, or the rest of a line that is too large.
	maxGapBytes = 1 << 30
	maxGapLines = 50_000_000
)

var (
	// ErrTooLarge comes with the beginning of a record that is past the limit. The
	// reader can go on after it.
	ErrTooLarge = errors.New("the record is too large")

	// ErrExtended means that the last record read has since become longer.
	ErrExtended = errors.New("its last line was read while it was still being written")
)

// A Position is a place between two records.
type Position struct {
	// Offset counts bytes of UTF-8 text, and Lines the line ends among them.
	Offset int64 `json:"offset,omitempty"`
	Lines  int64 `json:"lines,omitempty"`

	// Unterminated is set after a record that the file's end closed.
	Unterminated bool `json:"unterminated,omitempty"`

	// Up to the offset Single, quotes are known to be unbalanced and each line is a
	// record. Without it, damaged text would be scanned once for every line.
	Single int64 `json:"single,omitempty"`

	// Charset is the one from which the text was converted, if one was named.
	Charset string `json:"charset,omitempty"`
}

// A Reader yields the records of one file.
type Reader struct {
	// Header is the text of a CSV file's [decode.Header]. It is nil for JSON Lines.
	Header []byte

	ctx    context.Context
	cancel context.CancelFunc
	rows   int // how many it has looked for

	compressed bool
	gapStart   struct{ offset, lines int64 }

	in     io.Reader
	seeker io.Seeker // nil unless offsets are those of the file itself
	close  func()
	limit  int

	eol        byte
	delimiter  byte   // 0 for JSON Lines
	headerLine []byte // as in the file

	space []byte // the storage of buf
	buf   []byte // the text from pos on
	eof   bool
	pos   Position

	overlong bool // whether the rest of the line is to be passed over
}

// Close frees the reader's decompressor. It does not close the file.
func (r *Reader) Close() {
	r.cancel()
	r.close()
}

// Position returns the place after the last record.
func (r *Reader) Position() Position { return r.pos }

// Resumable reports whether a reader that resumed here would find the same
// records as this one.
func (r *Reader) Resumable() bool { return !r.overlong }

// Resume moves on to a position that another reader reached in the same text.
func (r *Reader) Resume(pos Position) error {
	if pos.Charset != r.pos.Charset {
		return r.resumeByLines(pos)
	}
	if pos.Offset < r.pos.Offset {
		return nil
	}
	if r.seeker != nil {
		if _, err := r.seeker.Seek(pos.Offset, io.SeekStart); err != nil {
			return err
		}
		r.buf, r.eof = nil, false
		r.pos = pos
	}
	for {
		r.advance(int(min(int64(len(r.buf)), pos.Offset-r.pos.Offset)))
		if len(r.buf) > 0 || r.eof {
			break
		}
		if err := r.fill(); err != nil {
			return err
		}
	}
	r.pos = pos
	if pos.Unterminated && len(r.buf) > 0 && r.buf[0] != '\r' && r.buf[0] != '\n' {
		return ErrExtended
	}
	return nil
}

// resumeByLines is Resume for a position in another charset, whose offset means
// nothing here. Whether an unterminated line has grown cannot be told then.
func (r *Reader) resumeByLines(pos Position) error {
	if pos.Unterminated {
		return ErrExtended
	}
	for r.pos.Lines < pos.Lines {
		r.startGap()
		_, _, err := r.row()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, ErrTooLarge) {
			return err
		}
	}
	return nil
}

func (r *Reader) advance(n int) { r.buf, r.pos.Offset = r.buf[n:], r.pos.Offset+int64(n) }

// fill reads more text, and at least doubles what waits, so that scanning a long
// record again after each call takes linear time.
func (r *Reader) fill() error {
	space := r.space
	if need := max(sampleBytes, min(2*len(r.buf), r.limit+3)); need > len(space) {
		space = make([]byte, need)
	}
	n := copy(space, r.buf)
	for n < len(space) && !r.eof {
		if err := r.ctx.Err(); err != nil {
			return err
		}
		read, err := r.in.Read(space[n:])
		n += read
		r.eof = errors.Is(err, io.EOF)
		if err != nil && !r.eof {
			return cmp.Or(r.ctx.Err(), damaged(err))
		}
	}
	r.space, r.buf = space, space[:n]
	return nil
}

func damaged(err error) error {
	if io := (*fs.PathError)(nil); errors.As(err, &io) {
		return err
	}
	return fmt.Errorf("its compressed data is damaged or incomplete: %w", err)
}

// Next returns the next record without its line end, and the line on which it
// starts. The record is lent until the next call. Empty rows and repeats of the
// header are passed over. The end is io.EOF.
func (r *Reader) Next() (record []byte, line int64, err error) {
	for r.startGap(); ; {
		record, line, err = r.row()
		// The replacement character is what x/text makes of bytes that a charset lacks.
		if r.pos.Charset != "" && bytes.Contains(record, []byte("\uFFFD")) {
			return nil, line, fmt.Errorf("line %d is not valid %s; name the charset that the file has", line, r.pos.Charset)
		}
		if err != nil || !r.empty(record) && (r.Header == nil || !bytes.Equal(decode.TrimBOM(record), r.headerLine)) {
			return record, line, err
		}
	}
}

func (r *Reader) startGap() { r.gapStart.offset, r.gapStart.lines = r.pos.Offset, r.pos.Lines }

// refill is fill in the search for a record.
func (r *Reader) refill() error {
	tooLong := r.pos.Offset-r.gapStart.offset > maxGapBytes || r.pos.Lines-r.gapStart.lines > maxGapLines
	if r.compressed && tooLong {
		const message = "from line %d on, it expands past the limit of %d GiB or %d million lines without a record"
		return fmt.Errorf(message, r.gapStart.lines+1, maxGapBytes>>30, maxGapLines/1_000_000)
	}
	return r.fill()
}

func (r *Reader) empty(record []byte) bool {
	if len(record) == 0 {
		return true
	}
	for _, b := range record {
		const endOfFile = 0x1A // DOS programs append it.
		if b != ' ' && b != '\t' && b != endOfFile && (r.delimiter == 0 || b != r.delimiter && b != '"') {
			return false
		}
	}
	quotesArePaired := bytes.Count(record, []byte(`"`)) == 2*bytes.Count(record, []byte(`""`))
	return quotesArePaired && !bytes.Contains(record, []byte(`"""`))
}

// row returns the next record, empty or not.
func (r *Reader) row() (record []byte, line int64, err error) {
	r.rows++
	if r.rows%1024 == 0 && r.ctx.Err() != nil {
		return nil, 0, r.ctx.Err()
	}
	return r.search()
}

func (r *Reader) search() (record []byte, line int64, err error) {
	for {
		full := len(r.buf) > r.limit+2 // There is room for the longest record, and a line end.
		end := bytes.IndexByte(r.buf, r.eol)
		switch {
		case len(r.buf) == 0 && r.eof:
			return nil, 0, io.EOF
		case r.overlong:
			r.overlong = end < 0
			if r.overlong {
				end = len(r.buf)
			}
			r.take(end)
			if len(r.buf) > 0 || r.eof {
				continue
			}
		case end < 0 && full:
			r.overlong = true
			return r.buf[:min(r.limit, excerptBytes)], r.pos.Lines + 1, ErrTooLarge
		case end < 0 && r.eof:
			end = len(r.buf)
			fallthrough
		case end >= 0:
			first := end
			if end = r.extend(first, full); end < 0 {
				break
			}
			line = r.pos.Lines + 1
			if end > first {
				r.pos.Lines += int64(bytes.Count(r.buf[first:end], []byte{r.eol}))
			}
			if record = r.take(end); len(record) > r.limit {
				return record[:min(r.limit, excerptBytes)], line, ErrTooLarge
			}
			return record, line, nil
		}
		if err := r.refill(); err != nil {
			return nil, 0, err
		}
	}
}

// take passes over end bytes and the line end after them.
func (r *Reader) take(end int) []byte {
	record := r.buf[:end]
	r.pos.Unterminated = end == len(r.buf)
	if !r.pos.Unterminated {
		end++
		r.pos.Lines++
	}
	r.advance(end)
	if r.pos.Single <= r.pos.Offset {
		r.pos.Single = 0
	}
	return bytes.TrimRight(record, "\r")
}

// extend returns the end of the record whose first line ends at first, or -1 if
// more text is needed to tell. A record whose quotes do not close properly is
// that one line, so that it does not swallow the good ones after it.
func (r *Reader) extend(first int, full bool) int {
	if r.delimiter == 0 || r.pos.Offset < r.pos.Single {
		return first
	}
	text, end := r.buf, first
	giveUp := func(at int) int {
		r.pos.Single = r.pos.Offset + int64(bytes.LastIndexByte(text[:at], r.eol)+1)
		return first
	}
	for at := 0; ; {
		quote := bytes.IndexByte(text[at:end], '"')
		if quote < 0 {
			return end
		}
		before := bytes.TrimRight(text[:at+quote], " ")
		at += quote + 1
		if len(before) > 0 && before[len(before)-1] != r.delimiter {
			continue
		}
		closing := decode.ClosingQuote(text, at)
		if closing > end {
			if end = bytes.IndexByte(text[closing:], r.eol); end >= 0 {
				end += closing
			} else if r.eof {
				end = len(text)
			}
		}
		if closing < 0 || end < 0 {
			if r.eof || full {
				return giveUp(len(text))
			}
			return -1
		}
		if at = decode.SkipSpaces(text, closing+1); at < end && text[at] != r.delimiter && text[at] != '\r' {
			return giveUp(closing)
		}
	}
}
