package deadletter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/store"
)

const (
	filePrefix = "letters-"
	fileSuffix = ".jsonl"
)

// JSONLines returns the sink in a folder of JSON Lines files: a local path, or a
// URL such as s3://bucket/letters. properties are iceberg-go's for that object
// store, which the program must import, and may be nil.
//
// Files appear whole and never change. A replay adds a later revision of a letter
// in a new file.
func JSONLines(location string, properties map[string]string) *Sink {
	return &Sink{folderStorage{location, maps.Clone(properties)}}
}

type folderStorage struct {
	location   string
	properties map[string]string
}

// A folder is an open location.
type folder struct {
	*store.FS
	dir string
}

func (s folderStorage) open(ctx context.Context) (folder, error) {
	if s.location == "" {
		return folder{}, errors.New("the sink needs a location")
	}
	files, dir, err := store.Open(ctx, s.location, s.properties)
	return folder{files, dir}, err
}

func (s folderStorage) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("folder %q: %w", store.Redact(s.location), err)
}

// names returns the sink's files, oldest first.
func (f folder) names() ([]string, error) {
	names, err := f.List(f.dir)
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, filePrefix) || !strings.HasSuffix(name, fileSuffix)
	}), err
}

// scan calls visit for every letter in a file, with its number, up to the first error.
func (f folder) scan(ctx context.Context, name string, visit func(number int64, e *entry) error) error {
	lines, err := f.ReadFile(f.dir + "/" + name)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	entries, err := parseEntries(lines)
	if err != nil {
		return fmt.Errorf("file %q: %w", name, err)
	}
	for i, e := range entries {
		if err := visit(int64(i), e); err != nil {
			return err
		}
	}
	return nil
}

// list opens the folder, and returns its files.
func (s folderStorage) list(ctx context.Context) (folder, []string, error) {
	f, err := s.open(ctx)
	if err != nil {
		return f, nil, err
	}
	names, err := f.names()
	return f, names, err
}

func (s folderStorage) briefs(ctx context.Context, visit func(*entry) error) error {
	f, names, err := s.list(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		err = f.scan(ctx, names[i], func(_ int64, e *entry) error { return visit(e) })
	}
	return s.wrap(err)
}

func (s folderStorage) each(ctx context.Context, visit func(*entry) error) error {
	var mark bookmark
	defer mark.reset()
	return s.walk(ctx, &mark, visit)
}

func (s folderStorage) walk(ctx context.Context, mark *bookmark, visit func(*entry) error) error {
	f, names, err := s.list(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		err = f.survey(ctx, mark, names[i])
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = mark.visit(names[i], func() error { return f.scanLatest(ctx, mark, names[i], visit) })
	}
	return s.wrap(err)
}

// survey notes which letters have their latest revision so far in a file, unless mark
// has seen the file.
func (f folder) survey(ctx context.Context, mark *bookmark, name string) error {
	if _, seen := mark.numbers[name]; seen {
		return nil
	}
	file := int64(len(mark.numbers))
	err := f.scan(ctx, name, func(number int64, e *entry) error {
		return mark.latest.Update(e.ID, func(old spool.Value, has bool) spool.Value {
			if has && old[0] >= int64(e.Revision) {
				return old
			}
			return versionAt(file, number, e)
		})
	})
	if err != nil {
		mark.latest.Close() // It is made anew, without what the file has left in it.
		mark.numbers = nil
		return err
	}
	if mark.numbers == nil {
		mark.numbers = map[string]int64{}
	}
	mark.numbers[name] = file
	return nil
}

func versionAt(file, number int64, e *entry) spool.Value {
	return spool.Value{int64(e.Revision), file<<32 | number}
}

// scanLatest calls visit for the letters whose latest revision is in a surveyed file.
func (f folder) scanLatest(ctx context.Context, mark *bookmark, name string, visit func(*entry) error) error {
	return f.scan(ctx, name, func(number int64, e *entry) error {
		latest, _, err := mark.latest.Get(e.ID)
		if err != nil || latest != versionAt(mark.numbers[name], number, e) {
			return err
		}
		return visit(e)
	})
}

// deliver names files after the parcel, so whoever delivers it writes the same ones.
func (s folderStorage) deliver(ctx context.Context, p parcel) error {
	f, err := s.open(ctx)
	for part := 0; part < p.Parts && err == nil; part++ {
		err = f.deliverPart(ctx, p, part)
	}
	return s.wrap(err)
}

func (f folder) deliverPart(ctx context.Context, p parcel, part int) error {
	location := fmt.Sprintf("%s/%s%s-%04d%s", f.dir, filePrefix, p.ID, part, fileSuffix)
	if there, _ := f.Exists(location); there { // If that cannot be told, it is written again.
		return nil
	}
	lines, err := p.Read(part)
	if err != nil || len(lines) == 0 {
		return err
	}
	return f.Replace(ctx, location, lines)
}
