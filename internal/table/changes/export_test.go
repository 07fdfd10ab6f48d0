package changes

// WithBudget returns the same delta, read in so many bytes of memory.
func (d *Delta) WithBudget(bytes int64) *Delta {
	small := *d
	small.keepBytes = bytes
	return &small
}
