// Package textfile splits CSV and JSON Lines files into records, however they
// were compressed, encoded or laid out, in bounded memory.
package textfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/medallion/medallion/internal/text/decode"
)

const (
	// sampleBytes is how much of a file is looked at to learn its layout.
	sampleBytes = 512 << 10

	// maxWindow bounds the memory that a zstd stream may ask for.
	maxWindow = 128 << 20
)

// Extension returns a name's extension in lower case, ignoring that of its compression.
func Extension(name string) string {
	name = strings.ToLower(name)
	switch ext := filepath.Ext(name); ext {
	case ".gz", ".gzip", ".zst", ".zstd":
		return filepath.Ext(strings.TrimSuffix(name, ext))
	default:
		return ext
	}
}

// isJSON holds the extensions that settle a text file's format.
var isJSON = map[string]bool{".csv": false, ".tsv": false, ".jsonl": true, ".ndjson": true, ".json": true}

// Known reports whether a name says that its file is CSV or JSON Lines.
func Known(name string) bool {
	_, ok := isJSON[Extension(name)]
	return ok
}

// Config says how to read a file.
type Config struct {
	decode.Options

	// Delimiter is that of a CSV file, or 0 to recognise it.
	Delimiter byte

	// Charset is that of files which are not recognised as UTF-16 or UTF-32.
	Charset Charset

	// Known holds names that a header is likely to have. It may be nil.
	Known *decode.Names

	// Fractional holds the columns that are known to be floats or decimals. It may be nil.
	Fractional *decode.Names
}

// Open starts to read a file of the given name. The caller closes the reader, which
// stops with ctx.
func Open(ctx context.Context, in io.ReadSeeker, name string, cfg Config) (*Reader, error) {
	r := &Reader{limit: cfg.Limit(), eol: '\n', close: func() {}}
	r.ctx, r.cancel = context.WithCancel(ctx)
	err := r.unwrap(stoppable{r.ctx, in}, cfg.Charset)
	if err == nil {
		err = r.start(Extension(name), cfg)
	}
	if err != nil {
		r.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return r, nil
}

// A stoppable is a file that ends with a context. A decompressor can read on and on
// without giving any text.
type stoppable struct {
	ctx context.Context
	io.ReadSeeker
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.ReadSeeker.Read(p)
}

// unwrap undoes the compression and the encoding that the first bytes show, or else
// the charset.
func (r *Reader) unwrap(in io.ReadSeeker, charset Charset) error {
	var magic [4]byte
	n, err := io.ReadFull(in, magic[:])
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if _, err := in.Seek(0, io.SeekStart); err != nil {
		return err
	}
	switch head := string(magic[:n]); {
	case strings.HasPrefix(head, "\x1F\x8B"):
		if r.in, err = gzip.NewReader(bufio.NewReaderSize(in, 64<<10)); err != nil {
			return damaged(err)
		}
		r.compressed = true
	case head == "\x28\xB5\x2F\xFD" || n == 4 && head[1:] == "\x2A\x4D\x18":
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return damaged(err)
		}
		r.in, r.close = z, z.Close
		r.compressed = true
	case head == "PK\x03\x04" || head == "\xD0\xCF\x11\xE0":
		return errors.New("it is a spreadsheet or a zip archive; save it as CSV")
	case head == "\xFD7zX" || strings.HasPrefix(head, "BZh9"):
		return errors.New("it is compressed with xz or bzip2; use gzip or zstd")
	case wideEncoding(magic[:n]) == nil && charset.encoding == nil:
		r.in, r.seeker = in, in
		return nil
	default:
		r.in = in
	}
	return r.transcode(charset)
}

// transcode makes the reader's input UTF-8.
func (r *Reader) transcode(charset Charset) error {
	buffered := bufio.NewReader(r.in)
	head, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	r.in = buffered
	switch wide := wideEncoding(head); {
	case wide != nil:
		r.in = wide.NewDecoder().Reader(buffered)
	case charset.encoding == nil:
	case len(decode.TrimBOM(head)) < len(head):
		return fmt.Errorf("it begins with the byte-order mark of UTF-8, and the charset is %s; leave that out", charset.name)
	default:
		r.in = charset.encoding.NewDecoder().Reader(buffered)
		r.pos.Charset = charset.name
	}
	return nil
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte-order mark or, without
// one, by the zero bytes of two Latin letters.
func wideEncoding(head []byte) encoding.Encoding {
	switch {
	case string(head) == "\xFF\xFE\x00\x00" || string(head) == "\x00\x00\xFE\xFF":
		return utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM)
	case bytes.HasPrefix(head, []byte("\xFF\xFE")) || bytes.HasPrefix(head, []byte("\xFE\xFF")):
		return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
	case len(head) < 4 || bytes.Count(head, []byte{0}) != 2:
		return nil
	case head[1] == 0 && head[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case head[0] == 0 && head[2] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// start learns the file's layout, and moves to its first record.
func (r *Reader) start(ext string, cfg Config) error {
	for !r.eof && len(r.buf) <= r.limit && !bytes.ContainsAny(r.buf, "\r\n") {
		if err := r.fill(); err != nil {
			return err
		}
	}
	r.advance(len(r.buf) - len(decode.TrimBOM(r.buf)))
	if bytes.IndexByte(r.buf, '\r') >= 0 && endsLinesWithCR(r.buf) {
		r.eol = '\r'
	}
	text := bytes.TrimSpace(r.buf)
	namedJSON, known := isJSON[ext]
	if !namedJSON && (known || !bytes.HasPrefix(text, []byte("{"))) {
		return r.findHeader(cfg)
	}
	first, _, _ := bytes.Cut(text, []byte{r.eol})
	first = bytes.TrimSpace(first)
	opensDocument := string(first) == "{" || string(first) == "["
	isArray := ext == ".json" && bytes.HasPrefix(first, []byte("["))
	if opensDocument || isArray || spansLines(text, r.eol, r.eof) {
		return errors.New("it is one JSON document, not JSON Lines; put each object on a line of its own, as jq -c does")
	}
	return nil
}

// spansLines reports whether a sample's first JSON value is well formed and goes on
// past its first line. A record that was cut off does not fit the lines after it.
func spansLines(sample []byte, eol byte, whole bool) bool {
	lineEnd := bytes.IndexByte(sample, eol)
	if lineEnd < 0 {
		return false
	}
	values := json.NewDecoder(bytes.NewReader(sample))
	err := values.Decode(new(json.RawMessage))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return !whole && bytes.Count(sample, []byte{eol}) > 2
	}
	return err == nil && values.InputOffset() > int64(lineEnd)
}

// endsLinesWithCR tells the files of old Macs, in which a line feed stands only
// within quotes, if at all.
func endsLinesWithCR(sample []byte) bool {
	quoted := false
	for i, b := range sample {
		switch {
		case b == '"':
			quoted = !quoted
		case b == '\n' && (!quoted || i > 0 && sample[i-1] == '\r'):
			return false
		}
	}
	end := bytes.IndexAny(sample, "\r\n")
	return sample[end] == '\r' && end < len(sample)-1
}
