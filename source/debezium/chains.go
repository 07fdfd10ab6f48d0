package debezium

import (
	"slices"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

// chains hold the events of each key, by offset. Keys are numbered in their order of arrival.
// Only its events know a key, so one that has none left is as one that has never come.
type chains struct {
	*store
	lasts    []eventID // of each key; the zero value if it has none left
	replaced int64     // how many events have given way to a copy

	// slots are a table of open addressing. A map would hash the hashes again, and take three
	// times the memory.
	slots  []slot
	unused uint32 // what warm has read, so that it is compiled
}

// A slot has enough of a key to place it, and to tell it from most others.
type slot struct {
	bits    uint32
	ordinal int32 // the key's number plus one, or 0 if the slot is empty
}

func newChains(events *store) chains { return chains{store: events, slots: make([]slot, 2)} }

// grow doubles the room for keys, which take up to half of the slots.
func (c *chains) grow() {
	c.lasts = slices.Grow(c.lasts, len(c.lasts))
	old := c.slots
	c.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.ordinal == 0 {
			continue
		}
		at := s.bits
		for c.slotAt(at).ordinal != 0 {
			at++
		}
		*c.slotAt(at) = s
	}
}

func (c *chains) slotAt(at uint32) *slot { return &c.slots[at&uint32(len(c.slots)-1)] }

// slotOf returns that of a key, or the empty one in which it belongs.
func (c *chains) slotOf(key rowkey.Hash) *slot {
	bits := uint32(key.Lo)
	for at := bits; ; at++ {
		if s := c.slotAt(at); s.ordinal == 0 || s.bits == bits && c.isKey(int(s.ordinal-1), key) {
			return s
		}
	}
}

func (c *chains) isKey(n int, key rowkey.Hash) bool {
	last := c.last(n)
	return last != nil && last.key == key
}

// warm brings the slots of some events into the processor's cache, all at once.
func (c *chains) warm(run []event) {
	for i := range run {
		c.unused |= c.slotAt(uint32(run[i].key.Lo)).bits
	}
}

// last returns the event of the nth key with the highest offset, or nil.
func (c *chains) last(n int) *event { return c.event(c.lasts[n]) }

// lastOf is last for a key that may have no number.
func (c *chains) lastOf(key rowkey.Hash) *event {
	if s := c.slotOf(key); s.ordinal > 0 {
		return c.last(int(s.ordinal - 1))
	}
	return nil
}

// previous returns the event of the same key before e, or nil.
func (c *chains) previous(e *event) *event { return c.event(e.previous) }

// number returns that of a key, which may be new.
func (c *chains) number(key rowkey.Hash) int {
	if 2*len(c.lasts) == len(c.slots) {
		c.grow()
	}
	s := c.slotOf(key)
	if s.ordinal == 0 {
		c.lasts = append(c.lasts, eventID{})
		*s = slot{uint32(key.Lo), int32(len(c.lasts))}
	}
	return int(s.ordinal - 1)
}

// link puts an event among those of its key. A stored row takes the place of its own event,
// if that has been read again.
func (c *chains) link(e *event) {
	n := c.number(e.key)
	place, before := &c.lasts[n], c.last(n)
	for before != nil && before.offset > e.offset {
		place, before = &before.previous, c.previous(before)
	}
	e.previous = *place
	if before != nil && before.offset == e.offset && before.lsn == e.lsn {
		c.replaced++
		e.previous = before.previous
	}
	*place = e.id
}

// chain returns the events of the nth key, oldest first.
func (c *chains) chain(n int) (events []*event) {
	for e := c.last(n); e != nil; e = c.previous(e) {
		events = append(events, e)
	}
	slices.Reverse(events)
	return events
}

// relink makes some events, oldest first, those of the nth key.
func (c *chains) relink(n int, events []*event) {
	c.lasts[n] = eventID{}
	for _, e := range events {
		e.previous, c.lasts[n] = c.lasts[n], e.id
	}
}
