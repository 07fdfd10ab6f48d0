package source

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/store"
)

var errReplaced = errors.New("it was replaced while it was being read; run again")

// A bucket lists and fetches the objects of any store that the program has imported.
//
// An object is copied to a temporary file in one request. So it is of one version, where
// reading it in ranges could mix two, and reading it twice costs nothing.
type bucket struct {
	properties map[string]string
	last       *download
}

// A download is kept until the next, for a run that commits within an object.
type download struct {
	path     string
	info     fs.FileInfo
	file     *spool.File
	contents io.ReaderAt
}

func isObject(location string) bool {
	_, local := store.LocalPath(location)
	return !local && !strings.HasPrefix(location, "file:")
}

func redacted(locations []string) []string {
	out := make([]string, len(locations))
	for i, location := range locations {
		out[i] = store.Redact(location)
	}
	return out
}

// localPath returns the path of a file URL, and any other location as it is.
func localPath(location string) string {
	if path, local := store.LocalPath(location); local && strings.HasPrefix(location, "file:/") {
		return path
	}
	return location
}

// list expands a [FilesConfig.Path], wherever that is.
func (b *bucket) list(ctx context.Context, location string) (found listing, err error) {
	if isObject(location) {
		found, err = b.listObjects(ctx, strings.TrimRight(location, "/"))
	} else {
		location = filepath.Clean(localPath(location))
		found, err = list(location)
	}
	if err != nil {
		return found, fmt.Errorf("source: listing %q: %w", store.Redact(location), err)
	}
	found.bucket = b
	return found, nil
}

// expand returns the files that [ReadFiles] is given, named by their whole paths.
func (b *bucket) expand(ctx context.Context, locations []string) (files []listed, err error) {
	for _, location := range locations {
		if !isObject(location) {
			files = append(files, listed{name: storedName(location), path: localPath(location)})
			continue
		}
		found, err := b.list(ctx, location)
		if err != nil {
			return nil, err
		}
		if len(found.files) == 0 {
			return nil, fmt.Errorf("source: there is no object to read at %q", store.Redact(location))
		}
		for _, f := range found.files {
			f.name = found.folder + "/" + f.name
			files = append(files, f)
		}
	}
	return files, nil
}

func (b *bucket) listObjects(ctx context.Context, location string) (listing, error) {
	root, pattern := location, ""
	if at := strings.IndexAny(location, "*["); at > strings.Index(location, "://")+len("://") {
		slash := strings.LastIndex(location[:at], "/")
		root, pattern = location[:slash], location[slash+1:]
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return listing{}, err
	}
	files, root, err := store.Open(ctx, root, b.properties)
	if err != nil {
		return listing{}, err
	}
	walker, ok := files.IO.(iceio.ListableIO)
	if !ok {
		return listing{}, errors.New("its file system cannot list files")
	}
	w := objectWalk{listing: listing{folder: store.Redact(root), pattern: pattern, bucket: b}, root: root}
	// Before its first object, and after its last, a prefix does not exist.
	if err := walker.WalkDir(root, w.visit); err != nil && (w.visited || !errors.Is(err, fs.ErrNotExist)) {
		return listing{}, err
	}
	slices.SortFunc(w.files, func(a, b listed) int { return strings.Compare(a.name, b.name) })
	return w.listing, nil
}

type objectWalk struct {
	listing
	root    string
	visited bool
}

func (w *objectWalk) visit(location string, entry fs.DirEntry, err error) error {
	if err != nil && w.visited && errors.Is(err, fs.ErrNotExist) { // A folder has emptied meanwhile.
		return nil
	} else if err != nil {
		return err
	}
	w.visited = true
	name, below := strings.CutPrefix(location, w.root+"/")
	switch {
	case location == w.root && !entry.IsDir() && w.pattern == "":
		w.folder, w.pattern = path.Split(w.folder)
		w.folder, name = strings.TrimSuffix(w.folder, "/"), w.pattern
	case !below:
		return nil
	case entry.IsDir() && hidden(entry.Name()):
		return fs.SkipDir
	case entry.IsDir() || !w.wants(name):
		return nil
	}
	info, err := entry.Info()
	if err == nil {
		f := listed{name: storedName(name), path: location, info: info, bucket: w.bucket}
		f.real = filepath.Join(w.folder, f.name)
		w.files = append(w.files, f)
	}
	return err
}

func (w *objectWalk) wants(name string) bool {
	if name == "" || strings.HasSuffix(name, "/") || slices.ContainsFunc(strings.Split(name, "/"), hidden) {
		return false
	}
	if w.pattern == "" {
		return isKnown(name)
	}
	matches, _ := path.Match(w.pattern, name) // The pattern has been checked.
	return matches
}

// tagOf returns the digest that a store lists for an object, or "". S3 dates objects only
// to the second. Reflection spares every program the packages behind gocloud's ListObject.
func tagOf(info fs.FileInfo) string {
	object := reflect.Indirect(reflect.ValueOf(info.Sys()))
	if info.Mode().IsRegular() || object.Kind() != reflect.Struct {
		return ""
	}
	if field := object.FieldByName("MD5"); field.IsValid() {
		digest, _ := reflect.TypeAssert[[]byte](field)
		return hex.EncodeToString(digest)
	}
	return ""
}

// mayHave reports whether an object is not known to be gone.
func (b *bucket) mayHave(ctx context.Context, location string) bool {
	files, _, err := store.Open(ctx, location, b.properties)
	if err != nil {
		return true
	}
	exists, err := files.Exists(location)
	return exists || err != nil
}

// open returns the version of an object that was listed.
func (b *bucket) open(ctx context.Context, f listed) (*input, error) {
	last := b.last
	if last == nil || last.path != f.path || !sameVersion(last.info, f.info) || tagOf(last.info) != tagOf(f.info) {
		b.forget()
		if err := b.fetch(ctx, f); err != nil {
			b.forget()
			return nil, err
		}
	}
	return newInput(f, b.last.contents, f.info, func() {}), nil
}

// forget removes the last download.
func (b *bucket) forget() {
	if b.last != nil {
		b.last.file.Close()
		b.last = nil
	}
}

func (b *bucket) fetch(ctx context.Context, f listed) (err error) {
	files, _, err := store.Open(ctx, f.path, b.properties)
	if err != nil {
		return err
	}
	object, err := files.Open(f.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, object.Close()) }()
	b.last = &download{path: f.path, info: f.info, file: spool.NewFile("")}
	extent, err := b.last.file.Append(func(w io.Writer) error {
		_, err := io.Copy(w, object)
		return err
	})
	if err != nil {
		return err
	}
	contents := b.last.file.Section(extent)
	fetched, err := object.Stat()
	if err == nil && (contents.Size() != f.info.Size() || !sameVersion(fetched, f.info)) {
		return errReplaced
	}
	b.last.contents = contents
	return err
}

// sameVersion allows for a listing that has fractions of seconds, where a header has none.
func sameVersion(a, b fs.FileInfo) bool {
	undated := a.ModTime().IsZero() || b.ModTime().IsZero()
	return a.Size() == b.Size() && (undated || a.ModTime().Sub(b.ModTime()).Abs() < time.Second)
}
