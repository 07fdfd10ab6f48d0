package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/text/textfile"
)

// A filesPosition is what a [Files] has read. Release 1 stored only Format and
// Files, and still reads those rightly. It refuses [layeredFormat].
type filesPosition struct {
	Format int `json:"format"`

	// Files has names relative to Folder, which is "" if it is not known. Pattern
	// is the rest of the Path that listed them.
	Folder  string                  `json:"folder,omitempty"`
	Pattern string                  `json:"pattern,omitempty"`
	Files   map[string]fileProgress `json:"files"`

	// Earlier has, by folder, the files that were read under another Path and have
	// not been listed since.
	Earlier map[string]map[string]fileProgress `json:"earlier,omitempty"`

	// Layers names the state files that have the rest of a stored position, oldest first.
	Layers []string `json:"layers,omitempty"`
}

func newFilesPosition() filesPosition {
	return filesPosition{Format: positionFormat, Files: map[string]fileProgress{}}
}

// positionOf returns the position that has some entries, as of a Path.
func positionOf(folder, pattern string, entries map[place]fileProgress) filesPosition {
	p := newFilesPosition()
	p.Folder = folder
	p.Pattern = pattern
	p.Earlier = map[string]map[string]fileProgress{}
	for at, progress := range entries {
		switch {
		case at.folder == folder:
			p.Files[at.name] = progress
		case p.Earlier[at.folder] == nil:
			p.Earlier[at.folder] = map[string]fileProgress{at.name: progress}
		default:
			p.Earlier[at.folder][at.name] = progress
		}
	}
	return p
}

// check refuses a stored position that no reader can have reached.
func (p *filesPosition) check() error {
	if p.Files == nil {
		return errors.New("source: the position is damaged: it has no files")
	}
	for _, files := range append(slices.Collect(maps.Values(p.Earlier)), p.Files) {
		for name, progress := range files {
			const beyondAnyFile = 1 << 62
			counts := []int64{progress.Size, progress.Offset, progress.Lines}
			if slices.Min(counts) < 0 || slices.Max(counts) > beyondAnyFile {
				return fmt.Errorf("source: the position is damaged: it lies outside file %q", name)
			}
		}
	}
	return nil
}

// fileProgress is how far one file has been read, and what the file then was.
type fileProgress struct {
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"` // in Unix nanoseconds
	Hash     string `json:"hash"`
	Tag      string `json:"tag,omitempty"` // an object's digest, if its store lists one
	Partial  bool   `json:"partial,omitempty"`
	Target   string `json:"target,omitempty"` // the real path, if the name leads through a link
	textfile.Position
}

// untouched reports whether a file has the size and time that it had, and an object its
// digest too.
func (p fileProgress) untouched(info fs.FileInfo) bool {
	return p.Size == info.Size() && p.Modified == info.ModTime().UnixNano() && p.Tag == tagOf(info)
}

// compare hashes a file, and reports whether it begins with all that it held.
func (p fileProgress) compare(in *input) (hash string, continues bool, err error) {
	hasher := xxh3.New()
	sum := func(from, to int64) (string, error) {
		_, err := io.Copy(hasher, io.NewSectionReader(in, from, to-from))
		return fmt.Sprintf("%x", hasher.Sum128().Bytes()), err
	}
	common := min(p.Size, in.Size())
	prefix, err := sum(0, common)
	if err != nil {
		return "", false, err
	}
	hash, err = sum(common, in.Size())
	return hash, prefix == p.Hash, err
}

// continuedBy is [fileProgress.compare] for a file that is not open.
func (p fileProgress) continuedBy(ctx context.Context, f listed) (bool, error) {
	in, err := f.open(ctx)
	if err != nil {
		return false, inFile(f.name, err)
	}
	defer in.close()
	_, continues, err := p.compare(in)
	return continues, inFile(f.name, err)
}
