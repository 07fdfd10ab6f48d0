package pages

// batchBytes is about the most that a batch takes, unless a single page is larger.
const batchBytes = 32 << 20

// rowBytes returns the mean size of a row of some leaves, as far as the footer tells.
func (g *Group) rowBytes(leaves []int) int64 {
	var size int64
	for _, leaf := range leaves {
		meta := g.footer().RowGroups[g.Number].Columns[leaf].MetaData
		width := max(1, widthOf(g.footer().Schema.Column(leaf)))
		size += max(meta.TotalUncompressedSize, meta.NumValues*int64(width))
	}
	return max(1, size/g.rows())
}

// divideBudget bounds the rows of a batch by what the footer tells of their size, and gives each
// strand its share of the bytes, for what a dictionary hides.
func (d *decoder) divideBudget() {
	all := d.rowBytes(d.Leaves)
	d.MaxRows = max(1, min(d.MaxRows, batchBytes/all))
	for _, s := range d.strands {
		expected := d.MaxRows * d.rowBytes(s.leaves)
		s.budget = max(batchBytes/int64(len(d.strands)), expected+expected/8)
	}
}

// arrowRows returns how many rows of a strand Arrow may decode at once.
func (d *decoder) arrowRows(s *strand) int64 { return max(1, s.budget/d.rowBytes(s.leaves)) }
