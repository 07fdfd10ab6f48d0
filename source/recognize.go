package source

import (
	"cmp"
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A file's name depends on Path, on the links that lead to it, and on where its
// folder is, and any of those can change between runs. A listed file is one that
// was read before if, in this order:
//
//  1. it has the same real path;
//  2. it has the same name in the same folder;
//  3. it was read in another folder or an unknown one, its path ends with the name
//     that it had there, and it begins with the same bytes. That is a folder that
//     has moved, or a position of release 1;
//  4. it has the same name as in such a folder, and the file of that name is not to
//     be found there. Its bytes differ, so it is reported as changed.
//
// An entry stands for one listed file, so equal files under two names are both read.

// proofBytes is how much of a folder is hashed after a move or an upgrade, before a
// file with the same name, size and time is taken on trust.
const proofBytes = 64 << 20

// A place is where a position keeps a file's progress.
type place struct{ folder, name string }

// A recognition matches one listing with a position.
type recognition struct {
	listing
	entries map[place]fileProgress

	// previous is the folder for which the position was last saved, and changed is
	// whether that or the pattern was another.
	previous string
	changed  bool

	// confirmed is the bytes of the files whose name, size and time told the truth,
	// and refuted is whether those of any file did not.
	confirmed int64
	refuted   bool

	matched map[int]place // by the file's index
	taken   map[place]bool
	copied  map[place]bool // those that still stand for their own file too
}

// recognize rewrites the position so that each listed file that was read before is
// in Files, under its present name.
func (p *filesPosition) recognize(ctx context.Context, found listing) error {
	if p.settled(found) {
		p.Pattern = found.pattern
		return nil
	}
	r := recognition{
		listing:  found,
		entries:  p.entries(),
		previous: p.Folder,
		changed:  p.Folder != found.folder || p.Pattern != found.pattern,
		matched:  map[int]place{},
		taken:    map[place]bool{},
		copied:   map[place]bool{},
	}
	r.matchByPath()
	if err := r.matchByContents(ctx); err != nil {
		return err
	}
	*p = r.position()
	return nil
}

// settled reports whether names alone tell the files, as they usually do.
func (p *filesPosition) settled(found listing) bool {
	if p.Folder != found.folder || len(p.Earlier) > 0 || slices.ContainsFunc(found.files, found.linked) {
		return false
	}
	for _, progress := range p.Files {
		if progress.Target != "" {
			return false
		}
	}
	return true
}

func (p *filesPosition) entries() map[place]fileProgress {
	entries := make(map[place]fileProgress, len(p.Files))
	for folder, files := range p.Earlier {
		for name, progress := range files {
			entries[place{folder, name}] = progress
		}
	}
	for name, progress := range p.Files {
		entries[place{p.Folder, name}] = progress
	}
	return entries
}

// realPath returns where an entry's file was, or "" if that is not known.
func (r *recognition) realPath(at place) string {
	if at.folder == "" {
		return ""
	}
	return cmp.Or(r.entries[at].Target, filepath.Join(at.folder, at.name))
}

func (r *recognition) free(file int, at place) bool {
	_, matched := r.matched[file]
	return !matched && !r.taken[at]
}

func (r *recognition) match(file int, at place) {
	if _, exists := r.entries[at]; exists && r.free(file, at) {
		r.matched[file] = at
		r.taken[at] = true
	}
}

func (r *recognition) matchByPath() {
	byRealPath := make(map[string]place, len(r.entries))
	for at := range r.entries {
		path := r.realPath(at)
		if rival, ok := byRealPath[path]; !ok || r.entries[at].Modified > r.entries[rival].Modified {
			byRealPath[path] = at
		}
	}
	for i, f := range r.files {
		if at, ok := byRealPath[f.real]; ok {
			r.match(i, at)
		}
	}
	for i, f := range r.files {
		r.match(i, place{r.folder, f.name})
	}
}

// A claim is that a listed file may be the one of an entry in another folder.
type claim struct {
	file      int
	at        place
	sameName  bool
	untouched bool
}

// weight orders claims by their evidence.
func (c claim) weight() int {
	weight := 2 * strings.Count(c.at.name, "/")
	if c.sameName {
		weight++
	}
	if c.untouched {
		weight += 1 << 16
	}
	return weight
}

func (r *recognition) matchByContents(ctx context.Context) error {
	claims := r.claims()
	claimsOfFile, claimsOfEntry := map[int]int{}, map[place]int{}
	for _, c := range claims {
		claimsOfFile[c.file]++
		claimsOfEntry[c.at]++
	}
	for _, c := range claims {
		if err := ctx.Err(); err != nil {
			return err
		}
		alone := claimsOfFile[c.file] == 1 && claimsOfEntry[c.at] == 1
		if err := r.settle(ctx, c, alone); err != nil {
			return err
		}
	}
	for _, c := range claims {
		if c.sameName && r.free(c.file, c.at) && r.wasRewritten(ctx, c.at) {
			progress := r.entries[c.at]
			progress.Modified = math.MinInt64 // Not even the same size and time may hide the change.
			r.entries[c.at] = progress
			r.match(c.file, c.at)
		}
	}
	return nil
}

// claims returns those of the files that are still unknown, the strongest first.
func (r *recognition) claims() []claim {
	byName := map[string][]place{}
	for at := range r.entries {
		if at.folder != r.folder && !r.taken[at] {
			byName[at.name] = append(byName[at.name], at)
		}
	}
	var claims []claim
	for i, f := range r.files {
		if _, known := r.matched[i]; known {
			continue
		}
		for _, name := range endings(f) {
			for _, at := range byName[name] {
				c := claim{file: i, at: at, sameName: name == f.name, untouched: r.entries[at].untouched(f.info)}
				// Long after Path changed, a file like an old one is more likely a new one.
				if r.changed || c.sameName || c.untouched {
					claims = append(claims, c)
				}
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.at.folder, b.at.folder))
	})
	return claims
}

// endings returns the names that a file has below each of the folders above it.
func endings(f listed) []string {
	var names []string
	for _, path := range append([]string{f.real}, f.aliases...) {
		_, name, more := strings.Cut(filepath.ToSlash(path), "/")
		for more {
			names = append(names, name)
			_, name, more = strings.Cut(name, "/")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// settle matches a claim's file with its entry if they have the same contents.
func (r *recognition) settle(ctx context.Context, c claim, alone bool) error {
	if !r.free(c.file, c.at) {
		return nil
	}
	// While the original is in its place, only the copy of a whole folder is the same.
	original := r.stillThere(ctx, c.at)
	wholeCopy := c.sameName && c.at.folder == r.previous && !r.nested(c.at.folder)
	if original && !wholeCopy {
		return nil
	}
	evident := alone && c.sameName && c.untouched && !original
	if !evident || r.refuted || r.confirmed < proofBytes {
		f := r.files[c.file]
		same, err := r.entries[c.at].continuedBy(ctx, f)
		if err != nil || !same {
			r.refuted = r.refuted || evident
			return err
		}
		if evident {
			r.confirmed += f.info.Size()
		}
	}
	r.match(c.file, c.at)
	r.copied[c.at] = original
	return nil
}

func (r *recognition) stillThere(ctx context.Context, at place) bool {
	if isObject(at.folder) {
		return r.bucket.mayHave(ctx, at.folder+"/"+at.name)
	}
	_, err := os.Stat(r.realPath(at))
	return err == nil
}

// nested reports whether Path was narrowed or widened from a folder.
func (r *recognition) nested(folder string) bool {
	return within(folder, r.folder) || within(r.folder, folder)
}

// namesakesAbove returns where the file of an entry of an unknown folder may be, if
// Path has been narrowed since.
func (r *recognition) namesakesAbove(at place) []string {
	var paths []string
	for dir := r.folder; at.folder == "" && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		path := filepath.Join(dir, at.name)
		if info, err := os.Stat(path); err == nil && r.entries[at].untouched(info) {
			paths = append(paths, path)
		}
	}
	return paths
}

// wasRewritten reports whether a file that has an entry's name, and other contents,
// is that entry's file all the same.
func (r *recognition) wasRewritten(ctx context.Context, at place) bool {
	if at.folder != "" {
		return at.folder == r.previous && !r.nested(at.folder) && !r.stillThere(ctx, at)
	}
	return !slices.ContainsFunc(r.namesakesAbove(at), func(path string) bool {
		same, _ := r.entries[at].continuedBy(ctx, listed{name: at.name, path: path}) // An unreadable one proves nothing.
		return same
	})
}

// position returns the entries, with those that were matched in their new places.
func (r *recognition) position() filesPosition {
	entries := maps.Clone(r.entries)
	for at := range r.taken {
		if !r.copied[at] {
			delete(entries, at)
		}
	}
	for i, at := range r.matched {
		progress := r.entries[at]
		progress.Target = r.target(r.files[i])
		entries[place{r.folder, r.files[i].name}] = progress
	}
	return positionOf(r.folder, r.pattern, entries)
}
