package flow

import (
	"cmp"
	"context"
	"fmt"
	slashed "path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/medallion/medallion/source"
)

// Files declares a table of the raw records in some files, each a [source.Record]. path is
// as in [source.FilesConfig], and a relative one is taken from [Config.Input].
func Files(name, path string) Table {
	t := tableOf[source.Record](name, byFiles)
	t.wire = func(ctx context.Context, n *node) error {
		cfg := n.opts.Files
		cfg.Path = within(n.flow.cfg.Input, path)
		cfg.Clock = cmp.Or(cfg.Clock, n.flow.cfg.Clock)
		if cfg.Properties == nil {
			cfg.Properties = n.flow.lake.Properties()
		}
		files, err := source.NewFiles(cfg)
		if err != nil {
			return err
		}
		if err := n.checkOutside(ctx, cfg.Path); err != nil {
			return err
		}
		return n.wireIngest(ctx, files, nil)
	}
	return t
}

func within(folder, path string) string {
	switch {
	case isURL(path) || filepath.IsAbs(path):
		return path
	case isURL(folder):
		return strings.TrimSuffix(folder, "/") + slashed.Join("/", filepath.ToSlash(path))
	}
	return filepath.Join(cmp.Or(folder, "."), path)
}

func isURL(location string) bool { return strings.Contains(location, "://") }

// checkOutside refuses a folder that holds the table, whose own files would be taken for input.
func (n *node) checkOutside(ctx context.Context, folder string) error {
	t, err := n.flow.lake.Catalog().LoadTable(ctx, strings.Split(n.name, "."))
	if err != nil || n.flow.cfg.Source != nil {
		return err
	}
	below, inside := strings.CutPrefix(canonical(t.Location()), canonical(folder))
	isHidden := func(name string) bool { return strings.IndexAny(name, "._~") == 0 }
	if inside && !slices.ContainsFunc(strings.Split(below, "/"), isHidden) {
		return fmt.Errorf("its folder %q holds the lake; give the input a folder of its own, or use a pattern", folder)
	}
	return nil
}

// canonical returns the one spelling of a folder, with a slash at its end.
func canonical(location string) string {
	location = strings.TrimPrefix(location, "file://")
	if !isURL(location) {
		absolute, _ := filepath.Abs(location)
		resolved, _ := filepath.EvalSymlinks(absolute) // It is empty for what does not exist.
		location = filepath.ToSlash(cmp.Or(resolved, absolute))
	}
	return strings.TrimSuffix(location, "/") + "/"
}
