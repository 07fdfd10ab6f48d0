package deadletter

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

const (
	// sinkFileBytes keeps a table's files small, since revising a letter writes its file again.
	sinkFileBytes = 1 << 20

	// partsAtOnce is how many parts of a parcel are looked up in one pass over a table's ids.
	partsAtOnce = 4
)

// An upsert writes the letters of a parcel that a table lacks, and the rest of the files
// that hold earlier revisions of them. Having read the table, its commit holds only if
// no other comes first, so racing writers cannot both add a letter.
type upsert struct {
	view     *scan.View
	files    []*scan.File
	outdated []*scan.File
	gone     map[*scan.File]scan.Positions // the rows of each outdated file that do not stay
}

func (u *upsert) write(ctx context.Context, p parcel) (added []iceberg.DataFile, err error) {
	if u.files, err = oldestFirst(ctx, u.view); err != nil {
		return nil, err
	}
	u.gone = map[*scan.File]scan.Positions{}
	w, err := write.New(ctx, u.view, write.Options{TargetFileSize: sinkFileBytes})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	for first := 0; first < p.Parts; first += partsAtOnce {
		if err := u.writeParts(ctx, w, p, first); err != nil {
			return nil, err
		}
	}
	for _, file := range u.outdated {
		if err := batch.Each(u.view.Without(ctx, file, u.view.Schema, u.gone[file]), w.Write); err != nil {
			return nil, err
		}
	}
	return w.Close()
}

// writeParts writes the letters of some parts that are new or newer.
func (u *upsert) writeParts(ctx context.Context, w *write.Writer, p parcel, first int) error {
	var entries []*entry
	for part := first; part < min(first+partsAtOnce, p.Parts); part++ {
		lines, err := p.Read(part)
		if err != nil {
			return err
		}
		more, err := parseEntries(lines)
		if err != nil {
			return err
		}
		entries = append(entries, more...)
	}
	stored, err := u.lookUp(ctx, entries)
	if err != nil {
		return err
	}
	isOutdated := func(e *entry) bool {
		revision, has := stored[e.ID]
		return has && revision >= e.Revision
	}
	for some := range slices.Chunk(slices.DeleteFunc(entries, isOutdated), replayRows) {
		rec, err := encodeEntries(ctx, some)
		if err != nil {
			return err
		}
		err = w.Write(rec)
		rec.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// lookUp returns the revisions that the table has of some letters, and notes the rows
// that they replace.
func (u *upsert) lookUp(ctx context.Context, entries []*entry) (map[string]int32, error) {
	offered := make(map[string]int32, len(entries))
	for _, e := range entries {
		offered[e.ID] = max(offered[e.ID], e.Revision)
	}
	stored := map[string]int32{}
	for i := 0; i < len(u.files) && len(stored) < len(offered); i++ {
		file := u.files[i]
		deleted, err := u.view.Deleted(ctx, file)
		if err != nil {
			return nil, err
		}
		err = u.eachID(ctx, file, func(pos int64, id string, revision int32) {
			newest, isOffered := offered[id]
			if !isOffered || deleted.Has(pos) {
				return
			}
			stored[id] = revision
			if revision < newest {
				u.replace(file, deleted, pos)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// eachID calls visit for every row of a file, deleted or not.
func (u *upsert) eachID(ctx context.Context, file *scan.File, visit func(pos int64, id string, revision int32)) error {
	type row struct {
		ID       string `arrow:"id"`
		Revision int32  `arrow:"revision"`
	}
	columns, err := present(u.view, "id", "revision")
	if err != nil {
		return err
	}
	var (
		rows []row
		pos  int64
	)
	return batch.Each(u.view.Raw(ctx, file, columns), func(rec arrow.RecordBatch) (err error) {
		rows, err = structs.Decode(rows[:0], rec)
		for _, r := range rows {
			visit(pos, r.ID, r.Revision)
			pos++
		}
		return err
	})
}

func (u *upsert) replace(file *scan.File, deleted scan.Positions, pos int64) {
	if u.gone[file] == nil {
		u.gone[file] = scan.NewPositions(file.Count())
		u.gone[file].AddAll(deleted)
		u.outdated = append(u.outdated, file)
	}
	u.gone[file].Add(pos)
}
