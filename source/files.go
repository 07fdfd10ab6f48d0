package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/clock"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/textfile"
)

// ErrFileChanged means that what was ingested from a file is no longer in it.
var ErrFileChanged = errors.New(
	"it changed after it was ingested; restore it, give it a new name, or set RereadChanged",
)

// FilesConfig configures [Files].
type FilesConfig struct {
	// Path is a folder, a pattern such as "in/*/orders-*.txt", or one file. It is
	// required. It may be a URL such as "s3://bucket/in", if the program imports that
	// store, as it would for a lake.
	//
	// A folder is searched to any depth for .csv, .tsv, .jsonl, .ndjson, .json, .avro and
	// .parquet files, where text may also end in .gz or .zst. Names that start with
	// a dot, an underscore or a tilde, or end like .tmp or .part, are left alone.
	// Symbolic links are followed, and a file with several names is read once.
	//
	// Path may be narrowed or widened between runs, and its folder may be moved.
	Path string

	// Properties are iceberg-go's settings for an object store, such as those that
	// lake.Lake.Properties returns.
	Properties map[string]string

	// Schema makes the source yield typed rows rather than a [Record] for each.
	// Columns are matched and bad rows are rejected as by a [Decoder].
	Schema *arrow.Schema

	// InferSchema yields typed rows in the new files' own columns, as [ReadFiles]
	// does. It suits Parquet; the types of text can differ from run to run.
	InferSchema bool

	// FolderColumns gives typed rows a column for each folder such as dt=2026-06-01 below
	// Path. For raw records, set [DecoderConfig.FolderColumns].
	FolderColumns bool

	// MinAge leaves a file for a later run if it was modified more recently. It is
	// for writers that do not rename a finished file into place.
	MinAge time.Duration

	// RereadChanged ingests the whole of a file again if it has been rewritten.
	// By default that is [ErrFileChanged]. A file that only grows is read on.
	RereadChanged bool

	// Dialect says how text is split and spelled.
	Dialect Dialect

	// Clock gives [Record.IngestedAt]. The default is the system's.
	Clock medallion.Clock
}

// Files is the [medallion.Source] of the files in a folder. It takes them in name
// order, and remembers each by name and contents, so one that arrives out of order
// is still read, and none is read twice. It has one reader at a time,
// and while a run has it, it refuses calls from outside that run.
type Files struct {
	cfg      FilesConfig
	text     textfile.Config
	seat     *part.Seat
	position filesPosition
	layers   layers
	bucket   bucket
	saved    medallion.State // with no Value once the position has moved on from it
}

// NewFiles returns a source that has read nothing yet.
func NewFiles(cfg FilesConfig) (*Files, error) {
	text, err := cfg.Dialect.textConfig()
	switch {
	case err != nil:
		return nil, wrap(err)
	case cfg.Path == "":
		return nil, errors.New("source: Path is required")
	case cfg.Schema != nil && cfg.InferSchema:
		return nil, errors.New("source: set Schema or InferSchema, not both")
	case cfg.FolderColumns && cfg.Schema == nil && !cfg.InferSchema:
		return nil, errors.New("source: FolderColumns needs typed rows; for raw records, set it on the Decoder")
	case cfg.MinAge < 0:
		return nil, errors.New("source: MinAge cannot be negative")
	}
	text.Known, text.Fractional = knownNames(cfg.Schema, nil), decode.Fractional(cfg.Schema)
	cfg.Clock = clock.Or(cfg.Clock)
	seat := part.NewSeat(fmt.Sprintf("the source of the files in %q", store.Redact(cfg.Path)))
	objects := bucket{properties: maps.Clone(cfg.Properties)}
	return &Files{cfg: cfg, text: text, seat: seat, position: newFilesPosition(), bucket: objects}, nil
}

// Name implements [medallion.Participant].
func (s *Files) Name() string { return "source.files" }

// Restore implements [medallion.Participant].
func (s *Files) Restore(ctx context.Context, saved medallion.State, files medallion.StateFiles) (err error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if err := s.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	if a := s.seat.Attempt(); a.Replaying() {
		s.describe(a.Replay)
	}
	s.saved = saved
	s.position, err = s.layers.restore(ctx, saved.Value, files)
	return err
}

// describe tells a stage's replay how to make the source's rows of dead letters.
func (s *Files) describe(replay *part.Replay) {
	replay.Schema = func(context.Context) (*arrow.Schema, error) {
		if s.cfg.InferSchema {
			return nil, errors.New("with InferSchema the source's columns are not known; use NewReplay with a decoder")
		}
		return cmp.Or(s.cfg.Schema, recordSchema), nil
	}
	if s.cfg.Schema != nil { // One that no decoder takes has made no letters either.
		cfg := DecoderConfig{Schema: s.cfg.Schema, Dialect: s.cfg.Dialect, FolderColumns: s.cfg.FolderColumns}
		if decoder, err := NewDecoder(cfg); err == nil {
			replay.Decode = decoder
		}
	}
}

// Save implements [medallion.Participant].
func (s *Files) Save(ctx context.Context) (medallion.State, error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if s.saved.Value != nil || len(s.position.Files)+len(s.position.Earlier) == 0 {
		return s.saved, nil
	}
	return s.layers.save(ctx, s.position)
}

// Read implements [medallion.Source].
func (s *Files) Read(ctx context.Context) (array.RecordReader, error) {
	return s.seat.Read(ctx, s.read)
}

func (s *Files) read(ctx context.Context) (array.RecordReader, error) {
	found, err := s.bucket.list(ctx, s.cfg.Path)
	if err != nil {
		return nil, err
	}
	if err := s.position.recognize(ctx, found); err != nil {
		return nil, err
	}
	now := s.cfg.Clock.Now()
	files := slices.DeleteFunc(found.files, func(f listed) bool {
		was, known := s.position.Files[f.name]
		finished := known && !was.Partial && was.untouched(f.info)
		tooYoung := s.cfg.MinAge > 0 && now.Sub(f.info.ModTime()) < s.cfg.MinAge
		return finished || tooYoung
	})
	targets := map[string]string{}
	for _, f := range files {
		targets[f.name] = found.target(f)
	}
	schema := s.cfg.Schema
	if s.cfg.InferSchema {
		columns, err := columnsOf(ctx, files, ReadConfig{FolderColumns: s.cfg.FolderColumns}, s.text)
		if err != nil {
			return nil, err
		}
		schema = columns.schema()
	} else if schema == nil {
		schema = recordSchema
	}
	return readEach(ctx, schema, files, func(in *input, yield yieldFunc) (bool, error) {
		in.target = targets[in.name]
		return s.readFile(ctx, in, schema, now, yield)
	}), nil
}

// readFile yields what is new in one file, and reports whether to go on.
func (s *Files) readFile(
	ctx context.Context, in *input, schema *arrow.Schema, now time.Time, yield yieldFunc,
) (bool, error) {
	progress, err := s.resume(in)
	if err != nil {
		return false, err
	}

	var chunks iter.Seq2[chunk, error]
	if schema == recordSchema {
		g := newRaw(ctx, in.name, now)
		defer g.Release()
		if in.format != asText {
			chunks = in.converted(ctx, progress.Position, g.fromRows)
		} else {
			chunks = in.text(ctx, s.text, progress.Position, g)
		}
	} else {
		chunks = in.typed(ctx, s.text, progress.Position, schema, s.cfg.FolderColumns)
	}
	for c, err := range chunks {
		switch {
		case errors.Is(err, textfile.ErrExtended) && s.cfg.RereadChanged:
			delete(s.position.Files, in.name)
			return s.readFile(ctx, in, schema, now, yield)
		case errors.Is(err, textfile.ErrExtended):
			return false, fmt.Errorf("%w, which MinAge prevents: %w", err, ErrFileChanged)
		case err != nil:
			return false, err
		}
		progress.Position, progress.Partial = c.after, true
		s.position.Files[in.name] = progress
		s.saved = medallion.State{}
		if !batch.Lend(yield, c.rec, nil) {
			return false, nil
		}
	}
	// This alone is no reason to commit, so it is saved only along with new rows.
	progress.Partial = false
	if progress.Position != (textfile.Position{}) {
		s.position.Files[in.name] = progress
	}
	return true, nil
}

// resume compares a file with what it was, and returns where to read on.
func (s *Files) resume(in *input) (fileProgress, error) {
	was, known := s.position.Files[in.name]
	if known && was.untouched(in.info) {
		return was, nil
	}
	hash, continues, err := was.compare(in)
	if err != nil {
		return was, err
	}
	now := was
	now.Size = in.Size()
	now.Modified = in.info.ModTime().UnixNano()
	now.Hash, now.Tag = hash, tagOf(in.info)
	now.Target = in.target
	switch {
	case !known || continues:
	case s.cfg.RereadChanged:
		now.Position = textfile.Position{}
	default:
		return now, ErrFileChanged
	}
	return now, nil
}
