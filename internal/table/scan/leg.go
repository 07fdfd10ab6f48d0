package scan

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/filter"
)

// A Leg is the live rows in some pieces of the files of one snapshot, in order.
type Leg struct {
	Snapshot *table.Snapshot

	// Added is whether the snapshot added the files, rather than only holds them.
	Added bool

	Pieces []Piece
	Where  *filter.Bound // nil for all rows
}

// A Piece is the positions of a data file from From up to To.
type Piece struct {
	File     *File
	From, To int64
}

// Len counts the positions.
func (p Piece) Len() int64 { return p.To - p.From }

// Whole returns a piece for each file that has rows.
func Whole(files []*File) []Piece {
	var pieces []Piece
	for _, f := range files {
		if f.Count() > 0 {
			pieces = append(pieces, Piece{File: f, To: f.Count()})
		}
	}
	return pieces
}

// Join returns legs that share their filter as one, for a reader that needs no snapshots.
func Join(legs []Leg) Leg {
	var all Leg
	for _, l := range legs {
		all.Pieces = append(all.Pieces, l.Pieces...)
		all.Where = l.Where
	}
	return all
}

// Len counts the positions in the leg, whether or not their rows are live and match.
func (l Leg) Len() int64 {
	var n int64
	for _, p := range l.Pieces {
		n += p.Len()
	}
	return n
}

// After returns the leg without its first n positions.
func (l Leg) After(n int64) Leg {
	for len(l.Pieces) > 0 && n >= l.Pieces[0].Len() {
		n -= l.Pieces[0].Len()
		l.Pieces = l.Pieces[1:]
	}
	if len(l.Pieces) > 0 && n > 0 {
		l.Pieces = slices.Clone(l.Pieces)
		l.Pieces[0].From += n
	}
	return l
}

// A Batch is rows of a leg. It may have none, where all are deleted or do not match.
type Batch struct {
	arrow.RecordBatch

	// End counts the positions of the leg that have been read with it.
	End int64
}

// Batches is a stream that lends each batch, and ends after its first error.
type Batches = iter.Seq2[Batch, error]

func rowsOf(batches Batches) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for b, err := range batches {
			if err == nil && b.NumRows() == 0 {
				continue
			}
			if !yield(b.RecordBatch, err) {
				return
			}
		}
	}
}

// ReadLeg streams the rows of a leg with the given columns. It decodes each row group
// once, and reads a few files ahead, on other cores.
func (v *View) ReadLeg(ctx context.Context, l Leg, columns *iceberg.Schema) Batches {
	stretches := untangle(l.Pieces)
	return readAhead(ctx, len(stretches), func(ctx context.Context, i int) Batches {
		s := stretches[i]
		if len(s.pieces) == 1 {
			return v.readPiece(ctx, s.pieces[0], s.start, columns, l.Where)
		}
		return v.interleave(ctx, s, columns, l.Where)
	})
}

// A stretch is pieces in a row whose files have no piece outside it.
type stretch struct {
	pieces []Piece
	start  int64 // how many positions of the leg come before it
}

// untangle splits pieces into the shortest stretches.
func untangle(pieces []Piece) []stretch {
	last := make(map[*File]int, len(pieces))
	for i, p := range pieces {
		last[p.File] = i
	}
	var (
		stretches   []stretch
		first, end  int
		start, seen int64
	)
	for i, p := range pieces {
		seen += p.Len()
		end = max(end, last[p.File])
		if i == end {
			stretches = append(stretches, stretch{pieces: pieces[first : i+1], start: start})
			first, start = i+1, seen
		}
	}
	return stretches
}

// readPiece streams a piece that so many positions of its leg come before.
func (v *View) readPiece(
	ctx context.Context, p Piece, start int64, columns *iceberg.Schema, where *filter.Bound,
) Batches {
	return func(yield func(Batch, error) bool) {
		found, err := v.lookUp(ctx, p.File, where)
		switch {
		case err != nil:
			yield(Batch{}, err)
		case found == nil:
			v.scanPiece(ctx, p, start, columns, where)(yield)
		default:
			found.at.keepRange(p.From, p.To)
			lendFetched(ctx, yield, v.fetchMatches(ctx, p.File, found, columns, where), p, start, columns)
		}
	}
}

// lendFetched yields the rows of a piece that a lookup has found.
func lendFetched(
	ctx context.Context, yield func(Batch, error) bool, found iter.Seq2[fetched, error],
	p Piece, start int64, columns *iceberg.Schema,
) {
	for rows, err := range found {
		if err != nil {
			yield(Batch{}, err)
			return
		}
		next := rows.positions[len(rows.positions)-1] + 1
		if !yield(Batch{RecordBatch: rows.rec, End: start + next - p.From}, nil) || next == p.To {
			return
		}
	}
	passTo(ctx, yield, columns, start+p.Len())
}

// passTo yields a batch without rows, to say how far a leg has been read.
func passTo(ctx context.Context, yield func(Batch, error) bool, columns *iceberg.Schema, end int64) bool {
	schema, err := ArrowSchema(columns)
	if err != nil {
		return lend(yield, Batch{}, err)
	}
	return lend(yield, Batch{RecordBatch: batch.Empty(ctx, schema), End: end}, nil)
}

// scanPiece is readPiece for a filter that no lookup serves.
func (v *View) scanPiece(
	ctx context.Context, p Piece, start int64, columns *iceberg.Schema, where *filter.Bound,
) Batches {
	return func(yield func(Batch, error) bool) {
		r, err := v.openSelection(ctx, p.File, columns, where)
		if err != nil {
			yield(Batch{}, err)
			return
		}
		defer r.Close()
		first, last := groupsOf(r.Starts, p)
		for g := first; g <= last; g++ {
			if !r.lendGroup(ctx, g, p, start, yield) {
				return
			}
		}
	}
}

// lendGroup yields what a row group has of a piece, and reports whether to go on.
func (s *selection) lendGroup(ctx context.Context, g int, p Piece, start int64, yield func(Batch, error) bool) bool {
	endAt := func(pos int64) int64 { return start + max(0, min(pos, p.To)-p.From) }
	if s.excludes(g, s.where) {
		return passTo(ctx, yield, iceberg.NewSchema(0, s.read.Fields()[:s.wanted]...), endAt(s.Starts[g+1]))
	}
	for rows, err := range s.group(ctx, g) {
		var rec arrow.RecordBatch
		if err == nil {
			rec, err = rows.within(ctx, p)
		}
		if !lend(yield, Batch{RecordBatch: rec, End: endAt(rows.end)}, err) {
			return false
		}
	}
	return true
}

// lend is [batch.Lend] for a [Batch].
func lend(yield func(Batch, error) bool, b Batch, err error) bool {
	if err != nil {
		yield(Batch{}, err)
		return false
	}
	defer b.Release()
	return yield(b, nil)
}

// A selection reads some columns of a data file, and tells which rows count.
type selection struct {
	*Parquet
	read    *iceberg.Schema // the wanted columns, and then those that only where needs
	wanted  int
	where   *filter.Bound // nil if all rows match
	deleted Positions
}

func (v *View) openSelection(
	ctx context.Context, f *File, columns *iceberg.Schema, where *filter.Bound,
) (*selection, error) {
	s := &selection{read: columns, wanted: columns.NumFields()}
	if where != nil && where.File(f, f.Part) != filter.All {
		s.where, s.read = where, v.withColumnsOf(where, columns)
	}
	var err error
	if s.deleted, err = v.Deleted(ctx, f); err != nil {
		return nil, err
	}
	s.Parquet, err = v.Open(f)
	return s, err
}

func (v *View) withColumnsOf(where *filter.Bound, columns *iceberg.Schema) *iceberg.Schema {
	fields, needed := columns.Fields(), where.Columns()
	for _, field := range v.Schema.Fields() {
		if _, has := columns.FindFieldByID(field.ID); !has && slices.Contains(needed, field.Name) {
			fields = append(fields, field)
		}
	}
	return iceberg.NewSchema(0, fields...)
}

// groupsOf returns the first and the last row group that hold a position of p.
func groupsOf(starts []int64, p Piece) (first, last int) {
	first, _ = slices.BinarySearch(starts, p.From+1)
	last, _ = slices.BinarySearch(starts, p.To)
	return first - 1, last - 1
}

// A selected is the wanted columns at the positions of a file from start up to end.
type selected struct {
	rec        arrow.RecordBatch
	start, end int64
	counts     func(row int) bool // nil if all rows do
}

// group lends the batches of one row group.
func (s *selection) group(ctx context.Context, g int) iter.Seq2[selected, error] {
	return func(yield func(selected, error) bool) {
		out := selected{end: s.Starts[g]}
		for rec, err := range s.Rows(ctx, g, s.read) {
			if err == nil {
				out.start = out.end
				out.end += rec.NumRows()
				out.counts, err = s.test(rec, out.start)
			}
			if err != nil {
				yield(selected{}, err)
				return
			}
			out.rec = firstColumns(rec, s.wanted)
			more := yield(out, nil)
			out.rec.Release()
			if !more {
				return
			}
		}
	}
}

func firstColumns(rec arrow.RecordBatch, n int) arrow.RecordBatch {
	if int64(n) == rec.NumCols() {
		return batch.Retained(rec)
	}
	return array.NewRecordBatch(arrow.NewSchema(rec.Schema().Fields()[:n], nil), rec.Columns()[:n], rec.NumRows())
}

// test returns a test for the rows of rec that are live and match, or nil if all are.
func (s *selection) test(rec arrow.RecordBatch, start int64) (func(row int) bool, error) {
	live := func(row int) bool { return !s.deleted.Has(start + int64(row)) }
	if s.where != nil {
		matches, err := s.where.Rows(rec)
		return func(row int) bool { return live(row) && matches(row) }, err
	}
	if s.deleted.Any(start, start+rec.NumRows()) {
		return live, nil
	}
	return nil, nil
}

// within returns the rows that count and lie in p.
func (s selected) within(ctx context.Context, p Piece) (arrow.RecordBatch, error) {
	if s.counts == nil && p.From <= s.start && s.end <= p.To {
		return batch.Retained(s.rec), nil
	}
	return batch.Filter(ctx, s.rec, func(row int) bool {
		pos := s.start + int64(row)
		return p.From <= pos && pos < p.To && (s.counts == nil || s.counts(row))
	})
}
