package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/medallion/medallion/internal/text/textfmt"
)

// A listing is the files that a folder, a pattern or a file's path stands for.
type listing struct {
	folder  string   // absolute, with no symbolic link in it
	pattern string   // what the Path has after that folder
	files   []listed // in name order, each once
	bucket  *bucket  // for finding the objects of earlier Paths
}

// A listed file has a name relative to the folder that was listed.
type listed struct {
	name, path string
	info       fs.FileInfo
	bucket     *bucket // nil for a local file

	real    string   // the absolute path with no symbolic link in it
	aliases []string // each absolute path by which it was reached
}

var unfinishedExtensions = []string{
	".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart", ".inprogress", ".swp", "._copying_",
}

// hidden reports whether a name is one that programs give to a file or folder
// that is private, or not yet complete.
func hidden(name string) bool {
	private := strings.IndexAny(name, "._~") == 0 || strings.HasSuffix(name, "~")
	return private || slices.Contains(unfinishedExtensions, strings.ToLower(filepath.Ext(name)))
}

// list expands a [FilesConfig.Path]. What exists under that very name is no pattern.
func list(pattern string) (listing, error) {
	pattern = filepath.Clean(pattern)
	info, err := os.Stat(pattern)
	switch {
	case err == nil && info.IsDir():
		return walk(pattern)
	case err == nil:
		found, err := describe(pattern, filepath.Dir(pattern), []string{pattern})
		if err == nil && len(found.files) == 0 {
			err = errNotRegular
		}
		return found, err
	case isPattern(pattern):
		root, paths, err := glob(pattern)
		if err != nil {
			return listing{}, err
		}
		return describe(pattern, root, paths)
	}
	return listing{}, err
}

// describe returns the regular files among the paths below root that pattern gave.
func describe(pattern, root string, paths []string) (listing, error) {
	links := resolver{}
	folder, err := links.dir(root)
	if err != nil {
		return listing{}, err
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return listing{}, err
	}
	var files []listed
	for _, path := range paths {
		name, err := filepath.Rel(root, path)
		if err != nil {
			return listing{}, err
		}
		f := listed{
			name:    storedName(filepath.ToSlash(name)),
			path:    path,
			aliases: []string{storedName(filepath.Join(absolute, name))},
		}
		f.real, f.info, err = links.file(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return listing{}, err
		}
		if err == nil && f.info.Mode().IsRegular() {
			f.real = storedName(f.real)
			files = append(files, f)
		}
	}
	found := listing{folder: storedName(folder)}
	if pattern != root {
		rest, _ := filepath.Rel(root, pattern) // It is below root.
		found.pattern = storedName(rest)
	}
	found.addOnce(files)
	return found, nil
}

// addOnce adds each file under one name: its own if that was listed, and otherwise
// that of the first link to it.
func (l *listing) addOnce(files []listed) {
	byName := func(a, b listed) int { return cmp.Compare(a.name, b.name) }
	slices.SortFunc(files, byName)
	at := make(map[string]int, len(files))
	for _, f := range files {
		i, seen := at[f.real]
		if !seen {
			at[f.real] = len(l.files)
			l.files = append(l.files, f)
			continue
		}
		aliases := slices.Concat(l.files[i].aliases, f.aliases)
		if !l.linked(f) {
			l.files[i] = f
		}
		l.files[i].aliases = aliases
	}
	slices.SortFunc(l.files, byName)
}

// linked reports whether a file's name leads through a symbolic link.
func (l *listing) linked(f listed) bool { return f.real != filepath.Join(l.folder, f.name) }

// target returns a file's [fileProgress.Target].
func (l *listing) target(f listed) string {
	if l.linked(f) {
		return f.real
	}
	return ""
}

// A resolver follows symbolic links, and remembers where each folder led.
type resolver map[string]string

func (r resolver) dir(path string) (string, error) {
	if resolved, ok := r[path]; ok {
		return resolved, nil
	}
	resolved, err := realPath(path)
	if err == nil {
		r[path] = resolved
	}
	return resolved, err
}

func (r resolver) file(path string) (resolved string, info fs.FileInfo, err error) {
	if info, err = os.Lstat(path); err != nil {
		return "", nil, err
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		dir, err := r.dir(filepath.Dir(path))
		return filepath.Join(dir, info.Name()), info, err
	}
	if info, err = os.Stat(path); err != nil {
		return "", nil, err
	}
	resolved, err = realPath(path)
	return resolved, info, err
}

func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + string(filepath.Separator) + path // Join would cancel a ".." against a link.
	}
	return filepath.EvalSymlinks(path)
}

// within reports whether a path is a folder, or lies below it.
func within(folder, path string) bool {
	below, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(below)
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// glob returns the visible paths that match a pattern, and the folder at which it
// starts. That is the deepest one that exists, whatever characters its name has.
func glob(pattern string) (root string, paths []string, err error) {
	root, rest := filepath.Dir(pattern), filepath.Base(pattern)
	for isPattern(root) && !isLiteral(root) {
		root, rest = filepath.Dir(root), filepath.Join(filepath.Base(root), rest)
	}
	if _, err := os.ReadDir(root); err != nil { // Glob hides that a folder is missing or closed.
		return "", nil, err
	}
	paths, err = filepath.Glob(filepath.Join(literalPattern(root), rest))
	return root, slices.DeleteFunc(paths, func(path string) bool {
		name, _ := filepath.Rel(root, path) // It is below root.
		return slices.ContainsFunc(strings.Split(filepath.ToSlash(name), "/"), hidden)
	}), err
}

// isLiteral reports whether all that looks like a pattern in path is the name of a
// folder that exists.
func isLiteral(path string) bool {
	for !isPattern(filepath.Base(path)) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// literalPattern returns the pattern that matches only path.
func literalPattern(path string) string {
	if filepath.Separator != '\\' {
		path = strings.ReplaceAll(path, `\`, `\\`)
	}
	return strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace(path)
}

// A walker searches a folder to any depth. It enters each folder once, and by a
// symbolic link only after all that it can reach without one.
type walker struct {
	root    string          // its real path
	entered map[string]bool // by real path
	links   []folderLink
	paths   []string
}

type folderLink struct{ path, target string }

// walk lists the visible files under root whose names show a known format.
func walk(root string) (listing, error) {
	realRoot, err := realPath(root)
	if err != nil {
		return listing{}, err
	}
	w := walker{root: realRoot, entered: map[string]bool{}}
	err = w.enter(root, realRoot)
	for i := 0; i < len(w.links) && err == nil; i++ { // Entering one may find more.
		err = w.enter(w.links[i].path, w.links[i].target)
	}
	if err != nil {
		return listing{}, err
	}
	found, err := describe(root, root, w.paths)
	for i, f := range found.files {
		found.files[i].aliases = slices.Concat(f.aliases, w.aliases(f.real))
	}
	return found, err
}

// aliases returns the paths by which the links to folders reach a file.
func (w *walker) aliases(file string) []string {
	var paths []string
	for _, link := range w.links {
		if below, ok := strings.CutPrefix(file, link.target+string(filepath.Separator)); ok {
			path, _ := filepath.Abs(filepath.Join(link.path, below)) // The working directory is known by now.
			paths = append(paths, storedName(path))
		}
	}
	return paths
}

func (w *walker) enter(dir, realDir string) error {
	if w.entered[realDir] {
		return nil
	}
	w.entered[realDir] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case hidden(entry.Name()):
		case entry.IsDir():
			err = w.enter(path, filepath.Join(realDir, entry.Name()))
		case entry.Type()&fs.ModeSymlink != 0:
			err = w.addLink(path)
		default:
			w.addFile(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) addLink(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist): // What it names is read once that exists.
	case err != nil:
		return err
	case info.IsDir():
		return w.addFolderLink(path)
	default:
		w.addFile(path)
	}
	return nil
}

func (w *walker) addFolderLink(path string) error {
	target, err := realPath(path)
	if err != nil {
		return err
	}
	if target != w.root && within(target, w.root) {
		const message = "%q is a link to %q, which holds the whole folder; remove it, or start its name with _"
		return fmt.Errorf(message, path, target)
	}
	w.links = append(w.links, folderLink{path, target})
	return nil
}

func (w *walker) addFile(path string) {
	if isKnown(path) {
		w.paths = append(w.paths, path)
	}
}

// storedName returns a name as text that a table and a checkpoint can hold.
func storedName(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return textfmt.Safe(name)
}
