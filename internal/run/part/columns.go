package part

import (
	"context"
	"maps"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A Target is the table that an attempt writes, for a step that lets it follow the data.
type Target interface {
	// Columns returns those that the attempt has pinned.
	Columns() (*arrow.Schema, error)

	// Widen returns nil if the table can take no more of some columns than it has. Otherwise
	// it adds and widens columns in a commit of their own, and fails the attempt with an
	// error that the caller passes on. The run then tries again.
	Widen(ctx context.Context, columns *arrow.Schema) error
}

// Fail makes the attempt fail with err even if a wrapper takes that for one row's fault.
// It returns err.
func (a *Attempt) Fail(err error) error {
	if a == nil || err == nil {
		return err
	}
	return a.refuse(err)
}

// maxUnknown bounds the names that are counted apart, since the data chooses them.
const maxUnknown = 100

// Counts are the values that had no column, by the name of their field.
type Counts map[string]int64

// Add counts n values of a field.
func (c Counts) Add(field string, n int64) {
	if _, known := c[field]; !known && len(c) >= maxUnknown {
		field = "(others)"
	}
	c[strings.ToValidUTF8(field, "?")] += n
}

// CountUnknown adds counts to the attempt's, and empties them.
func (a *Attempt) CountUnknown(counts Counts) {
	defer clear(counts)
	if a == nil || len(counts) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unknown == nil {
		a.unknown = Counts{}
	}
	for field, n := range counts {
		a.unknown.Add(field, n)
	}
}

// Unknown returns what [Attempt.CountUnknown] has been told.
func (a *Attempt) Unknown() map[string]int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.unknown)
}
