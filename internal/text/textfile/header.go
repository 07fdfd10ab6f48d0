package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/medallion/medallion/internal/text/decode"
)

// surveyRows is how many rows decide the delimiter and the header.
const surveyRows = 100

// A row is what the search for the header needs to know of a record.
type row struct {
	width, filled int
	trailing      bool // whether its last cell is empty
	wordy         bool // whether every cell that is filled could be a name
	comment       bool
	afterEmpty    bool
	lettered      bool // whether any cell has a letter
	known         int  // the cells that name a known column
}

// A survey is the first rows of a file, split by one delimiter.
type survey struct {
	delimiter byte
	rows      []row // from the header on
	titles    int   // the rows above it, not counting empty ones
}

// sample returns a reader of the whole lines that r has buffered.
func (r *Reader) sample(delimiter byte) *Reader {
	text := r.buf
	if end := bytes.LastIndexByte(text, r.eol); !r.eof && end >= 0 {
		text = text[:end]
	}
	return &Reader{ctx: r.ctx, buf: text, eof: true, eol: r.eol, limit: r.limit, delimiter: delimiter}
}

func (r *Reader) survey(delimiter byte, known *decode.Names) survey {
	s, sample := survey{delimiter: delimiter}, r.sample(delimiter)
	var splitter decode.Cells
	for afterEmpty := false; len(s.rows) < surveyRows; {
		record, _, err := sample.row()
		if err != nil {
			break
		}
		if sample.empty(record) {
			afterEmpty = true
			continue
		}
		cells, _ := splitter.Split(record, delimiter) // A malformed row has no cells.
		next := rowOf(cells, known)
		next.comment, next.afterEmpty = record[0] == '#', afterEmpty
		s.rows, afterEmpty = append(s.rows, next), false
	}
	s.titles = headerAt(s.rows)
	s.rows = s.rows[s.titles:]
	return s
}

func rowOf(cells []decode.Cell, known *decode.Names) row {
	r := row{width: len(cells), wordy: true}
	for _, cell := range cells {
		text := bytes.TrimSpace(cell.Text)
		r.trailing = len(text) == 0
		if r.trailing {
			continue
		}
		r.filled++
		isWord := bytes.ContainsFunc(text, unicode.IsLetter) && !decode.IsDate(text)
		r.wordy, r.lettered = r.wordy && isWord, r.lettered || isWord
		if known != nil && known.Find(string(text)) >= 0 {
			r.known++
		}
	}
	return r
}

// headerAt returns which row is the header. Known names count for more than shape.
func headerAt(rows []row) int {
	if len(rows) == 0 {
		return 0
	}
	byShape := titles(rows)
	best := byShape
	for i, r := range rows[:byShape] {
		if r.known > rows[best].known && !r.comment {
			best = i
		}
	}
	if rows[best].known > 0 {
		return best
	}
	if at := slices.IndexFunc(rows, func(r row) bool { return r.known > 0 }); at > byShape && topsTitles(rows, at) {
		return at
	}
	if byShape > 1 && !rows[byShape].afterEmpty && beginsTable(rows) {
		return 0
	}
	return byShape
}

// topsTitles reports whether a row is all names, and fuller than any above it.
func topsTitles(rows []row, at int) bool {
	asFull := func(r row) bool { return r.filled >= rows[at].filled && !r.comment }
	return rows[at].wordy && !slices.ContainsFunc(rows[:at], asFull)
}

// beginsTable reports whether rows begin with names, and as many numbers under them.
func beginsTable(rows []row) bool {
	names, values := rows[0], rows[1]
	return names.wordy && !names.comment && names.filled > 1 && values.filled == names.filled && !values.lettered
}

// titles returns how many rows stand above the header. In doubt there are none:
// a title taken for the header fails loudly, but a data row so taken is lost.
func titles(rows []row) int {
	counts := map[int]int{}
	var usual, fullest int
	for _, r := range rows {
		counts[r.width]++
		if counts[r.width] >= counts[usual] {
			usual = r.width
		}
	}
	for _, r := range rows {
		if r.width == usual {
			fullest = max(fullest, r.filled)
		}
	}
	at := slices.IndexFunc(rows, func(r row) bool { return r.width == usual && r.filled >= 2 && 2*r.filled > fullest })
	if at <= 0 || !rows[at].wordy || 2*counts[usual] <= len(rows)-at {
		return 0
	}
	for _, r := range rows[:at] {
		if r.filled > 1 && !r.comment && !rows[at].afterEmpty && (r.width == usual || 2*r.filled > usual) {
			return 0
		}
	}
	return at
}

// trailing reports whether the data rows all end in a delimiter that the header lacks.
func (s survey) trailing() bool {
	differs := func(r row) bool { return r.width != s.rows[0].width+1 || !r.trailing }
	return len(s.rows) > 1 && !slices.ContainsFunc(s.rows[1:], differs)
}

// fit rates the delimiter by the rows that are as wide as the header, and then
// by that width.
func (s survey) fit() []int {
	if len(s.rows) == 0 || s.rows[0].width < 2 {
		return nil
	}
	matching, trailing := 0, s.trailing()
	for _, r := range s.rows {
		if r.width == s.rows[0].width || trailing {
			matching++
		}
	}
	return []int{matching, s.rows[0].width}
}

// findHeader reads a CSV file up to the end of its header.
func (r *Reader) findHeader(cfg Config) error {
	delimiters := []byte(decode.Delimiters)
	first, _, _ := r.sample(0).row()
	hint, hinted := bytes.CutPrefix(bytes.Trim(first, `"`), []byte("sep="))
	if hinted && len(hint) == 1 && hint[0] < utf8.RuneSelf && hint[0] != 0 {
		delimiters = []byte{hint[0]} // Excel's way to name the delimiter.
		if _, _, err := r.row(); err != nil {
			return err
		}
	}
	if cfg.Delimiter != 0 {
		delimiters = []byte{cfg.Delimiter}
	}
	best := r.survey(delimiters[0], cfg.Known)
	for _, d := range delimiters[1:] {
		if s := r.survey(d, cfg.Known); slices.Compare(s.fit(), best.fit()) > 0 {
			best = s
		}
	}

	r.delimiter = best.delimiter
	var number int64
	for range best.titles + 1 {
		record, line, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, ErrTooLarge):
			return fmt.Errorf("its header: %w", cfg.TooLarge())
		case err != nil:
			return err
		}
		r.headerLine, number = bytes.Clone(record), line
	}
	line, err := asText(r.headerLine, cfg)
	if err != nil {
		return fmt.Errorf("its header, on line %d, %w", number, err)
	}
	h := decode.Header{Line: line, Delimiter: r.delimiter}
	if best.trailing() {
		h.Line = append(h.Line, r.delimiter)
	}
	r.habits(h, cfg.Fractional).Apply(&h)
	h.DecimalMark, h.DateOrder = cmp.Or(cfg.DecimalMark, h.DecimalMark), cmp.Or(cfg.DateOrder, h.DateOrder)
	r.Header = []byte(h.String())
	return nil
}

// asText returns a copy of a header line as UTF-8, which a table demands of text.
func asText(line []byte, cfg Config) ([]byte, error) {
	switch {
	case utf8.Valid(line):
		return bytes.Clone(line), nil
	case cfg.Encoding == nil:
		return nil, decode.ErrNotUTF8
	}
	return cfg.Encoding.NewDecoder().Bytes(line)
}

func (r *Reader) habits(header decode.Header, fractional *decode.Names) *decode.Habits {
	var (
		habits   decode.Habits
		splitter decode.Cells
	)
	if fractional != nil {
		habits.ExpectFractions(header, fractional)
	}
	for sample := r.sample(r.delimiter); ; {
		record, _, err := sample.row()
		if err != nil {
			return &habits
		}
		cells, _ := splitter.Split(record, r.delimiter) // A malformed row proves nothing.
		habits.Observe(cells)
	}
}
