package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/catalog"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/catalogs"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

type mergeCommand struct {
	lake    lakeFlags
	dialect dialectFlags
	cfg     merge.Config
	create  lake.TableConfig

	deleteValue   string
	deleteMissing bool
	folderColumns bool
	memoryMiB     int64
	json          bool
}

type mergeReport struct {
	merge.Result
	DryRun bool `json:"dry_run"`

	// Seconds is the merge and its commit, and ReadSeconds the wait for the files.
	Seconds     float64 `json:"seconds"`
	ReadSeconds float64 `json:"read_seconds"`
}

func newMerge() *cobra.Command {
	c := &mergeCommand{}
	cmd := &cobra.Command{
		Use:   "merge --key COL[,COL] NS.TABLE FILE...",
		Short: "Merge Parquet, Avro, CSV or JSON Lines files into a table",
		Long: `Merge Parquet, Avro, CSV or JSON Lines files into a table, in one commit.
A FILE may be a URL such as s3://bucket/in, read with the catalog's settings.

New keys are inserted. With --version the higher version of a key wins; without
it a row is updated if any value differs. Merging the same files again changes
nothing. A table that does not exist is created with the files' columns.`,
		Example: "  medallion merge --lake ./lake --key id --version updated_at silver.orders orders.csv",
		Args:    cobra.MinimumNArgs(2),
		RunE:    c.run,
	}
	c.lake.register(cmd)
	c.dialect.register(cmd)
	f := cmd.Flags()
	f.StringSliceVar(&c.cfg.Key, "key", nil, "the `COLUMNS` that identify a row")
	f.StringSliceVar(&c.cfg.Version, "version", nil, "the `COLUMNS` that order the rows of a key")
	f.StringVar((*string)(&c.cfg.Mode), "mode", "",
		"copy-on-write or merge-on-read (default: the table's write.merge.mode)")
	f.BoolVar(&c.cfg.InsertOnly, "insert-only", false, "skip keys that the table has")
	f.BoolVar(&c.cfg.UpdateOnly, "update-only", false, "skip keys that the table lacks")
	f.StringSliceVar(&c.cfg.Update, "update", nil, "update only these `COLUMNS`")
	f.StringVar(&c.cfg.Deletes.Column, "delete-column", "", "the `COLUMN` that marks a row as a delete")
	f.StringVar(&c.deleteValue, "delete-value", "true", "the `VALUE` that marks a delete")
	f.BoolVar(&c.cfg.Deletes.Tombstones, "tombstones", false,
		"keep deletes as marked rows, which older rows cannot revive")
	f.BoolVar(&c.cfg.DeleteWinsTies, "delete-wins-ties", false, "let a delete beat a row of the same version")
	f.BoolVar(&c.deleteMissing, "delete-missing", false, "delete the table's rows whose key the files lack")
	f.StringVar(&c.cfg.History.ValidTo, "valid-to", "", "keep every version, with its end in this `COLUMN`")
	f.StringVar(&c.cfg.History.Current, "current", "", "with --valid-to, mark the last version in this `COLUMN`")
	f.BoolVar(&c.cfg.History.Dumps, "dumps", false, "with --valid-to, take the rows of each version for a full dump")
	f.BoolVar(&c.folderColumns, "folder-columns", false, "make a column of each folder such as dt=2026-06-01")
	f.BoolVar(&c.cfg.EvolveSchema, "evolve-schema", false, "add new columns to the table, and widen types")
	f.StringArrayVar(&c.create.PartitionBy, "partition-by", nil,
		"a new table's partition `FIELD`, such as 'day(ts)'; may be repeated")
	f.IntVar(&c.create.FormatVersion, "format-version", 2, "a new table's Iceberg format, 2 or 3")
	f.Int64Var(&c.memoryMiB, "memory", 256, "spill the source to disk beyond this many `MIB`")
	f.StringVar(&c.cfg.SpillDir, "spill-dir", "", "the `DIR` to spill to (default: the temporary directory)")
	f.BoolVar(&c.cfg.DryRun, "dry-run", false, "count what would change, and write nothing")
	f.BoolVar(&c.json, "json", false, "print the result as JSON")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return cmd
}

func (c *mergeCommand) run(cmd *cobra.Command, args []string) error {
	c.cfg.MemoryBudget = c.memoryMiB << 20
	if c.cfg.Deletes.Column != "" || cmd.Flags().Changed("delete-value") {
		c.cfg.Deletes.Value = c.deleteValue
	}
	if c.deleteMissing {
		c.cfg.DeleteMissing = &lake.Filter{}
	}
	bar := newProgressBar(cmd.ErrOrStderr())
	c.cfg.OnProgress = bar.update

	var report mergeReport
	run := func(l *lake.Lake) (err error) {
		report, err = c.merge(cmd.Context(), l, args[0], args[1:])
		return err
	}
	var err error
	c.lake.create = true
	if c.cfg.DryRun && c.lake.absent() {
		err = withScratchLake(cmd.Context(), run)
	} else {
		err = c.lake.with(cmd.Context(), run)
	}
	bar.clear()
	if err != nil {
		return err
	}

	if c.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	out, r := cmd.OutOrStdout(), report.Result
	fmt.Fprintf(out, "%d inserted, %d updated, %d deleted, ", r.Inserted, r.Updated, r.Deleted)
	fmt.Fprintf(out, "%d unchanged, %d stale, %d skipped\n", r.Unchanged, r.Stale, r.Skipped)
	seconds := report.Seconds + report.ReadSeconds
	fmt.Fprintf(out, "%d data files read, %d rows copied, %.2f s\n", r.DataFilesRead, r.RowsCopied, seconds)
	if report.DryRun {
		fmt.Fprintln(out, "This was a dry run: nothing was written.")
	}
	return nil
}

func (c *mergeCommand) merge(ctx context.Context, l *lake.Lake, name string, paths []string) (mergeReport, error) {
	began := time.Now()
	table, err := l.Table(ctx, name)
	if err != nil && !errors.Is(err, catalog.ErrNoSuchTable) && !errors.Is(err, catalog.ErrNoSuchNamespace) {
		return mergeReport{}, err
	}
	opening := time.Now()
	files, err := c.read(ctx, l, table, paths)
	if err != nil {
		return mergeReport{}, err
	}
	defer files.Release()
	timer := &timedReader{RecordReader: files.RecordReader, waited: time.Since(opening)}
	files.RecordReader = timer

	report := mergeReport{DryRun: c.cfg.DryRun}
	if table != nil {
		rows := files.rows(ctx, keepAll)
		defer rows.Release()
		report.Result, err = merge.Rows(ctx, table, rows, c.cfg)
	} else {
		report.Result, err = c.mergeIntoNew(ctx, l, name, files)
	}
	report.Seconds, report.ReadSeconds = (time.Since(began) - timer.waited).Seconds(), timer.waited.Seconds()
	return report, files.blame(err, paths)
}

func keepAll(arrow.RecordBatch) (bool, error) { return true, nil }

// mergeIntoNew creates the table and merges into it. A mistake in the flags or the files
// leaves no table behind. Only the embedded catalog can drop one safely, so for any other
// the merge is first rehearsed in a scratch lake.
func (c *mergeCommand) mergeIntoNew(
	ctx context.Context, l *lake.Lake, name string, files *mergeInput,
) (result merge.Result, err error) {
	if c.cfg.Mode != "" {
		c.create.Properties = map[string]string{"write.merge.mode": string(c.cfg.Mode)}
	}
	createAndMerge := func(l *lake.Lake, rows array.RecordReader, dryRun bool) error {
		defer rows.Release()
		table, err := l.EnsureTable(ctx, name, c.newSchema(rows.Schema()), c.create)
		if err != nil {
			return err
		}
		cfg := c.cfg
		cfg.DryRun = dryRun
		result, err = merge.Rows(ctx, table, rows, cfg)
		return err
	}
	if embedded, ok := l.Catalog().(*catalogs.Embedded); ok && !c.cfg.DryRun {
		if err = createAndMerge(l, files.rows(ctx, keepAll), false); err != nil {
			// One that stays is empty, or another process's.
			_ = embedded.DropUnused(context.WithoutCancel(ctx), strings.Split(name, "."))
		}
		return result, err
	}
	kept := spool.New(c.cfg.MemoryBudget/2, c.cfg.SpillDir)
	defer kept.Close()
	keep := func(rec arrow.RecordBatch) (bool, error) {
		if c.cfg.DryRun {
			return true, nil
		}
		// With a version no rows conflict, so to have read them is rehearsal enough.
		mayFail := len(c.cfg.Version) == 0 || len(files.lacking) > 0
		return mayFail, kept.Add(rec)
	}
	rehearse := func(scratch *lake.Lake) error { return createAndMerge(scratch, files.rows(ctx, keep), true) }
	if err := withScratchLake(ctx, rehearse); err != nil || c.cfg.DryRun {
		return result, err
	}
	again := kept.Replay(ctx, func(func(arrow.RecordBatch, error) bool) {})
	err = createAndMerge(l, batch.Reader(files.Schema(), again), false)
	return result, err
}

// newSchema returns the columns of a table for such rows.
func (c *mergeCommand) newSchema(rows *arrow.Schema) *arrow.Schema {
	fields, history := rows.Fields(), c.cfg.History
	for i := range fields { // The merge demands a key and a version, but other writers need not.
		fields[i].Nullable = true
		if c.create.FormatVersion < 3 || fields[i].Type.ID() != arrow.NULL {
			fields[i].Type = nullAsText(fields[i].Type)
		}
	}
	if !c.cfg.Deletes.Tombstones && history.ValidTo == "" {
		fields = slices.DeleteFunc(fields, func(f arrow.Field) bool { return f.Name == c.cfg.Deletes.Column })
	}
	if history.ValidTo != "" && len(c.cfg.Version) > 0 {
		if from, ok := rows.FieldsByName(c.cfg.Version[0]); ok {
			fields = append(fields, arrow.Field{Name: history.ValidTo, Type: from[0].Type, Nullable: true})
		}
	}
	if history.Current != "" {
		fields = append(fields, arrow.Field{Name: history.Current, Type: arrow.FixedWidthTypes.Boolean})
	}
	return arrow.NewSchema(fields, nil)
}

// nullAsText gives a type to what has none, such as a data frame's column of None.
// Only format 3 can leave that open, and Parquet cannot within every nested type.
func nullAsText(dt arrow.DataType) arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.NullType:
		return arrow.BinaryTypes.String
	case *arrow.MapType:
		item := dt.ItemField()
		item.Type = nullAsText(item.Type)
		return arrow.MapOfFields(dt.KeyField(), item)
	case *arrow.ListType:
		element := dt.ElemField()
		element.Type = nullAsText(element.Type)
		return arrow.ListOfField(element)
	case *arrow.StructType:
		fields := dt.Fields()
		for i := range fields {
			fields[i].Type = nullAsText(fields[i].Type)
		}
		return arrow.StructOf(fields...)
	}
	return dt
}

func withScratchLake(ctx context.Context, fn func(*lake.Lake) error) error {
	dir, err := os.MkdirTemp("", "medallion-")
	if err != nil {
		return err
	}
	scratch := lakeFlags{dir: dir, create: true}
	return errors.Join(scratch.with(ctx, fn), os.RemoveAll(dir))
}

// A timedReader adds up how long its caller waits for rows.
type timedReader struct {
	array.RecordReader
	waited time.Duration
}

func (r *timedReader) Next() bool {
	began := time.Now()
	defer func() { r.waited += time.Since(began) }()
	return r.RecordReader.Next()
}
