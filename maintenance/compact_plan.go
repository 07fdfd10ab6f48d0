package maintenance

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/tiers"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/internal/text/textfmt"
)

// A plan is one commit's worth of compaction.
type plan struct {
	view        *scan.View
	cfg         CompactConfig
	rule        tiers.Rule
	where       *filter.Bound
	sortOrderID int
	live        *scan.Listing
	budget      int64

	groups   []group
	deferred int
	draft    *draft.Draft
	orders   *draft.Log
	repaired bool
}

// A group is the files of one partition that are rewritten together, oldest first.
type group struct {
	files  []*scan.File
	reason string

	// alone holds those of files that are worth rewriting without any other.
	alone map[*scan.File]bool

	copy *draft.Copy // nil until the group has been written
}

func newPlan(ctx context.Context, view *scan.View, cfg CompactConfig, budget int64) (p *plan, err error) {
	p = &plan{view: view, cfg: cfg, rule: cfg.rule().OrDefaults(write.TargetFileSize(view.Meta))}
	p.budget, p.draft = budget, draft.New()
	if cfg.Sort {
		if view.Meta.SortOrder().IsUnsorted() {
			return nil, errors.New("Sort is set, but the table has no sort order")
		}
		p.sortOrderID = view.Meta.DefaultSortOrder()
	}
	if p.where, err = filter.Expr(cfg.Where).Bind(view.Schema); err != nil {
		return nil, err
	}
	if p.live, err = view.List(ctx); err != nil {
		return nil, err
	}
	p.addGroups(p.live.Data)
	return p, nil
}

// addGroups plans what is due among some files, as far as the budget goes. That goes
// first to where a byte removes the most files.
func (p *plan) addGroups(data []*scan.File) {
	budget := p.budget - totalBytes(p.removed())
	due := p.due(data)
	slices.SortStableFunc(due, func(a, b group) int {
		return cmp.Compare(totalBytes(a.files)/int64(len(a.files)), totalBytes(b.files)/int64(len(b.files)))
	})
	for _, g := range due {
		fitting := g.within(budget)
		p.deferred += len(g.files) - len(fitting)
		if len(fitting) > 0 {
			g.files = fitting
			p.groups = append(p.groups, g)
			budget -= totalBytes(fitting)
		}
	}
	slices.SortFunc(p.groups, func(a, b group) int { return cmp.Compare(a.partition(), b.partition()) })
}

// due returns a group for each partition of data that has work.
func (p *plan) due(data []*scan.File) []group {
	var keys []string
	partitions := map[string][]*scan.File{}
	covered := map[*scan.File]int64{} // the rows to which each delete file applies
	for _, f := range data {
		for _, d := range f.Deletes {
			covered[d] += f.Count()
		}
		if p.where.File(f, f.Part) == filter.None {
			continue
		}
		if partitions[f.Part.Key] == nil {
			keys = append(keys, f.Part.Key)
		}
		partitions[f.Part.Key] = append(partitions[f.Part.Key], f)
	}
	var groups []group
	for _, key := range keys {
		if g := p.choose(partitions[key], covered); len(g.files) > 0 {
			groups = append(groups, g)
		}
	}
	return groups
}

// choose picks the files of one partition that are due.
func (p *plan) choose(files []*scan.File, covered map[*scan.File]int64) group {
	g := group{alone: map[*scan.File]bool{}}
	facts := make([]tiers.File, len(files))
	var small []int
	var worn, outdated int
	for i, f := range files {
		facts[i] = tiers.File{Bytes: f.FileSizeBytes(), Rows: f.Count()}
		for _, d := range f.Deletes {
			facts[i].AddDeletes(d.Count(), covered[d])
		}
		switch {
		case p.rule.Worn(facts[i]) || p.cfg.Full && len(f.Deletes) > 0:
			g.alone[f], worn = true, worn+1
		case p.cfg.Full && p.outdated(f):
			g.alone[f], outdated = true, outdated+1
		}
		if p.rule.Small(f.FileSizeBytes()) {
			small = append(small, i)
		}
	}
	if !p.cfg.Full {
		small = p.rule.Tier(facts)
	} else if len(small) < 2 && len(g.alone) == 0 {
		small = nil
	}
	slices.Sort(small)
	for i, f := range files {
		if _, merged := slices.BinarySearch(small, i); merged || g.alone[f] {
			g.files = append(g.files, f)
		}
	}

	var reasons []string
	if len(small) > 1 {
		reasons = append(reasons, textfmt.Count(len(small), "small file"))
	}
	if worn > 0 {
		reasons = append(reasons, textfmt.Count(worn, "file")+" with deleted rows")
	}
	if outdated > 0 {
		reasons = append(reasons, textfmt.Count(outdated, "file")+" of another partitioning or order")
	}
	g.reason = sentence(reasons, "")
	return g
}

func (p *plan) outdated(f *scan.File) bool {
	order := f.SortOrderID()
	return int(f.SpecID()) != p.view.Meta.DefaultPartitionSpec() || p.cfg.Sort && (order == nil || *order != p.sortOrderID)
}

func (g group) partition() string { return g.files[0].Part.String() }

// within returns as many of the group's files as fit in budget, or none if
// rewriting those would gain nothing.
func (g group) within(budget int64) []*scan.File {
	if totalBytes(g.files) <= budget {
		return g.files
	}
	fits := map[*scan.File]bool{}
	for _, f := range slices.SortedStableFunc(slices.Values(g.files), func(a, b *scan.File) int {
		return cmp.Compare(a.FileSizeBytes(), b.FileSizeBytes())
	}) {
		budget -= f.FileSizeBytes()
		fits[f] = budget >= 0
	}
	files := slices.DeleteFunc(slices.Clone(g.files), func(f *scan.File) bool { return !fits[f] })
	if len(files) == 1 && !g.alone[files[0]] {
		return nil
	}
	return files
}

func (p *plan) removed() []*scan.File {
	var files []*scan.File
	for _, g := range p.groups {
		files = append(files, g.files...)
	}
	return files
}

// kept returns the data files that the plan leaves alone.
func (p *plan) kept() []*scan.File {
	removed := map[*scan.File]bool{}
	for _, f := range p.removed() {
		removed[f] = true
	}
	return slices.DeleteFunc(slices.Clone(p.live.Data), func(f *scan.File) bool { return removed[f] })
}

// leavesWork reports whether anything is due once the plan has been carried out.
func (p *plan) leavesWork() bool {
	if len(p.groups) == 0 {
		return false
	}
	return len(p.due(append(p.kept(), p.draft.Files...))) > 0
}

func (p *plan) addTo(r *CompactResult) {
	for _, g := range p.groups {
		part := CompactedPartition{
			Partition:    g.partition(),
			Reason:       g.reason,
			FilesRemoved: len(g.files),
			BytesRemoved: totalBytes(g.files),
		}
		r.Partitions = append(r.Partitions, part)
		r.FilesRemoved += part.FilesRemoved
		r.BytesRemoved += part.BytesRemoved
	}
	r.FilesWritten += len(p.draft.Files)
	r.BytesWritten += totalBytes(p.draft.Files)
	r.FilesDeferred = p.deferred

	needed := map[*scan.File]bool{}
	for _, f := range p.kept() {
		for _, d := range f.Deletes {
			needed[d] = true
		}
	}
	r.DeleteFilesRemoved += len(p.live.Deletes) - len(needed)
}

func totalBytes[F iceberg.DataFile](files []F) (bytes int64) {
	for _, f := range files {
		bytes += f.FileSizeBytes()
	}
	return bytes
}
