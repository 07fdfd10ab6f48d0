package deadletter

import "github.com/medallion/medallion/internal/rows/spool"

// A bookmark lets a run that walks a sink once for each of its commits pass over the
// files that have nothing more for it. Files never change. The zero value knows of none.
type bookmark struct {
	spent  map[string]bool
	wanted bool // whether the file at hand has a letter to come back for

	// done has the ids of the letters that still wait, and that the run is not to try again.
	done spool.Map

	// In a folder: the number of each file that has been seen, and for each id the latest
	// revision, and the number of the file and the line that have it.
	numbers map[string]int64
	latest  spool.Map
}

// comeBack says that the next walk must see the letter at hand, unless it is revised.
func (b *bookmark) comeBack() { b.wanted = true }

// visit calls walk for a file, unless an earlier walk got through it and wanted nothing.
func (b *bookmark) visit(file string, walk func() error) error {
	if b.spent[file] {
		return nil
	}
	b.wanted = false
	if err := walk(); err != nil || b.wanted {
		return err
	}
	if b.spent == nil {
		b.spent = map[string]bool{}
	}
	b.spent[file] = true
	return nil
}

func (b *bookmark) markDone(id string) error { return b.done.Set(id, spool.Value{}) }

func (b *bookmark) isDone(id string) (bool, error) {
	_, done, err := b.done.Get(id)
	return done, err
}

// reset forgets everything, and removes what has spilled.
func (b *bookmark) reset() {
	b.done.Close()
	b.latest.Close()
	*b = bookmark{}
}
