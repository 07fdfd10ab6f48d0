package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

// A request is a transaction's snapshot, built on one head.
type request struct {
	requirements []table.Requirement
	updates      []table.Update
	sequence     int64
	list         string
	fs           *store.FS // It holds the request's manifests, and not the transaction's files.
}

func newRequest(ctx context.Context, tx *Tx, head *scan.View, id int64, now time.Time) (_ *request, err error) {
	if err := checkWritable(head.Meta); err != nil {
		return nil, err
	}
	req := &request{
		requirements: pins(head),
		sequence:     head.Meta.LastSequenceNumber() + 1,
		list:         store.MetadataLocation(head.Meta, fmt.Sprintf("snap-%d-0-%s.avro", id, uuid.NewString())),
		fs:           tx.View.FS.Fork(),
	}
	defer func() {
		if err != nil {
			req.fs.Discard()
		}
	}()
	if tx.planned() || tx.schema != nil {
		req.requirements = append(req.requirements, table.AssertCurrentSchemaID(head.Schema.ID))
	}
	schema := head.Schema
	if tx.schema != nil {
		schema = tx.schema
		req.requirements = append(req.requirements, table.AssertLastAssignedFieldID(head.Meta.LastColumnID()))
		if req.updates, err = tx.table.schemaUpdates(ctx, head, schema); err != nil {
			return nil, err
		}
	}

	removed, err := tx.obsolete(ctx, head)
	if err != nil {
		return nil, err
	}
	m := &manifests{head: head, schema: schema, fs: req.fs, id: id, removed: removed, rewriteAll: tx.manifests}
	list, err := m.write(ctx, tx.added)
	if err != nil {
		return nil, err
	}

	checkpoints, err := recordCheckpoints(head, tx.written)
	if err != nil {
		return nil, err
	}
	summary := summarize(head.Snapshot, tx.added, removed, tx.rewrite || tx.empty)
	if last, known := LastDump(head.Snapshot); known {
		summary.Properties[DumpKey] = strconv.FormatInt(last, 10)
	}
	maps.Copy(summary.Properties, tx.summary)
	maps.Copy(summary.Properties, checkpoints.summary)
	summary.Properties[scan.TimeKey] = strconv.FormatInt(now.UnixMilli(), 10)
	snapshot := &table.Snapshot{
		SnapshotID: id, SequenceNumber: req.sequence, ManifestList: req.list, Summary: summary, SchemaID: &schema.ID,
		TimestampMs: max(time.Now().UnixMilli(), latestTime(head.Meta)),
	}
	if head.Snapshot != nil {
		snapshot.ParentSnapshotID = &head.Snapshot.SnapshotID
	}
	if err := writeList(req.fs, head.Meta, snapshot, list); err != nil {
		return nil, err
	}

	props := checkpoints.properties
	maps.Copy(props, tx.props)
	props[ledgerKey] = extendLedger(head.Meta, ledgerEntry{req.sequence, id})
	req.updates = append(req.updates,
		table.NewAddSnapshotUpdate(snapshot),
		MoveMain(head.Meta, id),
		table.NewSetPropertiesUpdate(props),
	)
	if len(checkpoints.stale) > 0 {
		req.updates = append(req.updates, table.NewRemovePropertiesUpdate(checkpoints.stale))
	}
	return req, errors.Join(tx.View.FS.Sync(ctx), req.fs.Sync(ctx))
}

// MoveMain returns the update that points the main branch at a snapshot and
// keeps the branch's retention settings.
func MoveMain(meta table.Metadata, id int64) table.Update {
	var main table.SnapshotRef
	for name, ref := range meta.Refs() {
		if name == table.MainBranch {
			main = ref
		}
	}
	return table.NewSetSnapshotRefUpdate(table.MainBranch, id, table.BranchRef,
		valueOf(main.MaxRefAgeMs), valueOf(main.MaxSnapshotAgeMs), valueOf(main.MinSnapshotsToKeep))
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// writeList writes a snapshot's manifest list, and in format 3 assigns row ids.
func writeList(fs *store.FS, meta table.Metadata, s *table.Snapshot, list []iceberg.ManifestFile) error {
	var (
		buf bytes.Buffer
		w   *iceberg.ManifestListWriter
		err error
	)
	firstRowID := meta.NextRowID()
	if meta.Version() >= 3 {
		w, err = iceberg.NewManifestListWriterV3(&buf, s.SnapshotID, s.SequenceNumber, firstRowID, s.ParentSnapshotID)
	} else {
		w, err = iceberg.NewManifestListWriterV2(&buf, s.SnapshotID, s.SequenceNumber, s.ParentSnapshotID)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(w.AddManifests(list), w.Close()); err != nil {
		return err
	}
	if next := w.NextRowID(); next != nil {
		added := *next - firstRowID
		s.FirstRowID, s.AddedRows = &firstRowID, &added
	}
	return fs.WriteFile(s.ManifestList, buf.Bytes())
}

// StageKey names, in a summary, the checkpoint whose run made the commit.
const StageKey = "medallion.stage"

// DerivedKey marks, in a summary, the commit of a derived table's run. Our later commits
// carry it on for as long as they change no row, so it outlasts expiry.
const DerivedKey = "medallion.derived"

// IsDerived reports whether a snapshot is known to have the rows that such a run left.
func IsDerived(s *table.Snapshot) bool { return valueOf(s.Summary).Properties[DerivedKey] != "" }

// ErasureKey marks, in a summary, a commit whose new files hold nothing but copied rows.
const ErasureKey = "medallion.erasure"

// IsErasure reports whether a snapshot has that mark.
func IsErasure(s *table.Snapshot) bool { return valueOf(s.Summary).Properties[ErasureKey] != "" }

// DumpKey has, in a summary, the time of the last full dump that the table has followed. It is
// worth a commit of its own, and our later commits carry it on.
const DumpKey = "medallion.dump"

// LastDump returns that time as of a snapshot, which may be nil.
func LastDump(s *table.Snapshot) (time int64, known bool) {
	time, err := strconv.ParseInt(valueOf(valueOf(s).Summary).Properties[DumpKey], 10, 64)
	return time, err == nil
}

// totals names the counts that a summary carries on from its parent's.
var totals = []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"}

// summarize returns the standard summary of a change.
func summarize(
	parent *table.Snapshot, added []iceberg.DataFile, removed map[string]*scan.File, rewrite bool,
) *table.Summary {
	plus, minus := tally{}, tally{}
	for _, f := range added {
		plus.count(f)
	}
	for _, f := range removed {
		minus.count(f)
	}
	s := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{}}
	switch {
	case rewrite:
		s.Operation = table.OpReplace
		s.Properties[scan.ArrivalKey] = "recorded"
	case len(removed) == 0 && plus["delete-files"] == 0:
		s.Operation = table.OpAppend
	case plus["data-files"] == 0:
		s.Operation = table.OpDelete
	}
	if parent != nil && IsDerived(parent) && (rewrite || len(added)+len(removed) == 0) {
		s.Properties[DerivedKey] = "true"
	}
	for name, n := range plus {
		s.Properties["added-"+name] = strconv.FormatInt(n, 10)
	}
	for name, n := range minus {
		verb := "removed-"
		if name == "data-files" || name == "records" {
			verb = "deleted-"
		}
		s.Properties[verb+name] = strconv.FormatInt(n, 10)
	}
	for _, name := range totals {
		var total int64
		if parent != nil {
			var err error
			if total, err = strconv.ParseInt(valueOf(parent.Summary).Properties["total-"+name], 10, 64); err != nil {
				continue
			}
		}
		s.Properties["total-"+name] = strconv.FormatInt(total+plus[name]-minus[name], 10)
	}
	return s
}

type tally map[string]int64

func (t tally) count(f iceberg.DataFile) {
	size := f.FileSizeBytes()
	switch {
	case f.ContentType() == iceberg.EntryContentData:
		t["data-files"]++
		t["records"] += f.Count()
	case f.ContentType() == iceberg.EntryContentEqDeletes:
		t["delete-files"]++
		t["equality-delete-files"]++
		t["equality-deletes"] += f.Count()
	case scan.IsVector(f):
		size = valueOf(f.ContentSizeInBytes())
		t["delete-files"]++
		t["dvs"]++
		t["position-deletes"] += f.Count()
	default:
		t["delete-files"]++
		t["position-delete-files"]++
		t["position-deletes"] += f.Count()
	}
	t["files-size"] += size
}
