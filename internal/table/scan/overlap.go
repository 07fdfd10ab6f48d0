package scan

import (
	"context"
	"slices"
)

// untangle deals with runs that claim one place, and returns all in the order of arrival.
//
// A compaction that was repaired holds deleted rows whose live copies are in other
// files, so only live rows count. Those claim one place if another engine has dropped
// the notes of a manifest, and their order is then a guess.
func (v *View) untangle(ctx context.Context, placed []placedRun) ([]placedRun, error) {
	disputed := map[Run]bool{}
	eachOverlap(placed, func(a, _ *placedRun) { disputed[a.origin()] = true })
	if len(disputed) == 0 {
		return placed, nil
	}
	var live []placedRun
	for _, p := range placed {
		if !disputed[p.origin()] || p.Guessed {
			live = append(live, p)
			continue
		}
		deleted, err := v.Deleted(ctx, p.file)
		if err != nil {
			return nil, err
		}
		live = append(live, p.between(deleted)...)
	}
	slices.SortStableFunc(live, func(a, b placedRun) int { return a.compare(b.Run) })
	eachOverlap(live, func(a, b *placedRun) { a.Guessed, b.Guessed = true, true })
	return live, nil
}

func eachOverlap(placed []placedRun, visit func(a, b *placedRun)) {
	for i := 1; i < len(placed); i++ {
		a, b := &placed[i-1], &placed[i]
		if a.sameOrigin(b.Run) && a.Offset+a.Rows > b.Offset && !a.Guessed && !b.Guessed {
			visit(a, b)
		}
	}
}

func (r Run) origin() Run { return Run{Commit: r.Commit, Rank: r.Rank} }

// between returns the stretches of the run that lie between deleted rows.
func (p placedRun) between(deleted Positions) []placedRun {
	var stretches []placedRun
	from, end := p.pos, p.pos+p.Rows
	cut := func(to int64) {
		if to > from {
			stretches = append(stretches, placedRun{Run: p.part(from-p.pos, to-from), file: p.file, pos: from})
		}
		from = to + 1
	}
	for pos := range deleted.Range(p.pos, end) {
		cut(pos)
	}
	cut(end)
	return stretches
}
