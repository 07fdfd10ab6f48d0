package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/versioned"
)

const (
	// layeredFormat is that of a [filesPosition] that has layers.
	layeredFormat = 2

	// maxLoose is how many entries a stored position holds itself. Every commit writes those.
	maxLoose = 128
)

// layers stores a large [filesPosition] so that a commit writes about what has changed.
// Each layer is a state file with some entries, which hide those of older layers. It is over
// twice as large as the next, so there are few, and an entry is written only a few times.
type layers struct {
	files medallion.StateFiles // nil if the caller has none
	stack []layer
}

type layer struct {
	name    string
	entries map[place]fileProgress
}

// restore returns a saved position, whole. It reads only the layers that it does not have.
func (l *layers) restore(ctx context.Context, saved []byte, files medallion.StateFiles) (filesPosition, error) {
	known := l.stack
	l.files, l.stack = files, nil
	top, err := parseFilesPosition(saved)
	if err != nil || len(top.Layers) == 0 {
		return top, err
	}
	for i, name := range top.Layers {
		if i < len(known) && known[i].name == name {
			l.stack = append(l.stack, known[i])
		} else if err := l.load(ctx, name); err != nil {
			return newFilesPosition(), fmt.Errorf("source: state file %q of the position: %w", name, err)
		}
	}
	entries := l.flatten()
	maps.Copy(entries, top.entries())
	return positionOf(top.Folder, top.Pattern, entries), nil
}

func parseFilesPosition(saved []byte) (filesPosition, error) {
	p := newFilesPosition()
	if err := versioned.Decode(saved, layeredFormat, &p); err != nil {
		return newFilesPosition(), fmt.Errorf("source: the position: %w", err)
	}
	return p, p.check()
}

func (l *layers) load(ctx context.Context, name string) error {
	if l.files == nil {
		return errors.New("Restore was given no state files")
	}
	r, err := l.files.Open(ctx, name)
	if err != nil {
		return err
	}
	contents, err := io.ReadAll(r)
	if err := errors.Join(err, r.Close()); err != nil {
		return err
	}
	if len(contents) == 0 {
		return errors.New("it is damaged: it is empty")
	}
	p, err := parseFilesPosition(contents)
	if err == nil {
		l.stack = append(l.stack, layer{name, p.entries()})
	}
	return err
}

func (l *layers) flatten() map[place]fileProgress {
	entries := map[place]fileProgress{}
	for _, layer := range l.stack {
		maps.Copy(entries, layer.entries)
	}
	return entries
}

// save returns the state for a position, and writes a layer if one is due.
func (l *layers) save(ctx context.Context, p filesPosition) (medallion.State, error) {
	loose := l.unstored(p.entries())
	if len(loose) > maxLoose && l.files != nil {
		if err := l.push(ctx, loose); err != nil {
			return medallion.State{}, fmt.Errorf("source: saving the position: %w", err)
		}
		loose = nil
	}
	top := positionOf(p.Folder, p.Pattern, loose)
	for _, layer := range l.stack {
		top.Format, top.Layers = layeredFormat, append(top.Layers, layer.name)
	}
	value, err := json.Marshal(top)
	return medallion.State{Value: value, Files: top.Layers}, err
}

// unstored returns the entries that the layers lack. Those cannot take an entry back, so
// all are dropped if one has gone.
func (l *layers) unstored(entries map[place]fileProgress) map[place]fileProgress {
	loose := maps.Clone(entries)
	for at, stored := range l.flatten() {
		now, exists := entries[at]
		if !exists {
			l.stack = nil
			return entries
		}
		if now == stored {
			delete(loose, at)
		}
	}
	return loose
}

// push writes entries as a layer, together with the layers that are not much larger.
func (l *layers) push(ctx context.Context, entries map[place]fileProgress) error {
	kept := len(l.stack)
	for ; kept > 0 && len(l.stack[kept-1].entries) <= 2*len(entries); kept-- {
		joined := maps.Clone(l.stack[kept-1].entries)
		maps.Copy(joined, entries)
		entries = joined
	}
	name, w, err := l.files.Create(ctx)
	if err != nil {
		return err
	}
	err = json.NewEncoder(w).Encode(positionOf("", "", entries))
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	l.stack = append(slices.Clone(l.stack[:kept]), layer{name, entries})
	return nil
}
