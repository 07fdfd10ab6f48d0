package debezium

import (
	"slices"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

// chains hold the events of each key, by offset. Keys are numbered in their order of arrival.
type chains struct {
	numbers  map[rowkey.Hash]int
	last     []*event // of each key; nil if it has none left
	replaced int64    // how many events have given way to a copy
}

func newChains(events int) chains {
	return chains{numbers: make(map[rowkey.Hash]int, events)}
}

// lastOf returns the event of a key with the highest offset, or nil.
func (c *chains) lastOf(key rowkey.Hash) *event {
	if n, known := c.numbers[key]; known {
		return c.last[n]
	}
	return nil
}

// number returns that of a key, which may be new.
func (c *chains) number(key rowkey.Hash) int {
	n, known := c.numbers[key]
	if !known {
		n = len(c.last)
		c.numbers[key], c.last = n, append(c.last, nil)
	}
	return n
}

// link puts an event among those of its key. A stored row takes the place of its own event,
// if that has been read again.
func (c *chains) link(e *event) {
	n := c.number(e.key)
	place := &c.last[n]
	for *place != nil && (*place).Offset > e.Offset {
		place = &(*place).previous
	}
	e.previous = *place
	if before := e.previous; before != nil && before.Offset == e.Offset && before.LSN == e.LSN {
		c.replaced++
		e.previous = before.previous
	}
	*place = e
}

// chain returns the events of the nth key, oldest first.
func (c *chains) chain(n int) (events []*event) {
	for e := c.last[n]; e != nil; e = e.previous {
		events = append(events, e)
	}
	slices.Reverse(events)
	return events
}

// relink makes some events, oldest first, those of the nth key.
func (c *chains) relink(n int, events []*event) {
	c.last[n] = nil
	for _, e := range events {
		e.previous, c.last[n] = c.last[n], e
	}
}
