package debezium

import (
	"math/bits"
	"slices"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

// chains hold the events of each key, by offset. Keys are numbered in their order of arrival.
type chains struct {
	keys     []rowkey.Hash
	last     []*event // of each key; nil if it has none left
	replaced int64    // how many events have given way to a copy

	// slots are a table of open addressing, with each key's number plus one. A map would hash
	// the hashes again, and take six times the memory.
	slots  []int32
	unused int32 // what warm has read, so that it is compiled
}

func newChains(events int) chains {
	c := chains{keys: make([]rowkey.Hash, 0, events), last: make([]*event, 0, events)}
	c.makeRoom(events)
	return c
}

// makeRoom makes the slots anew, more than half as many again as some keys need.
func (c *chains) makeRoom(keys int) {
	c.slots = make([]int32, 1<<bits.Len(uint(keys+keys/2)))
	for n, key := range c.keys {
		*c.slot(key) = int32(n + 1)
	}
}

// slot returns that of a key, or the empty one in which it belongs.
func (c *chains) slot(key rowkey.Hash) *int32 {
	for at := key.Lo; ; at++ {
		if slot := &c.slots[at&uint64(len(c.slots)-1)]; *slot == 0 || c.keys[*slot-1] == key {
			return slot
		}
	}
}

const warmEvents = 64

// warm brings the slots of some events into the processor's cache, all at once.
func (c *chains) warm(events []*event) {
	for _, e := range events {
		c.unused |= c.slots[e.key.Lo&uint64(len(c.slots)-1)]
	}
}

// lastOf returns the event of a key with the highest offset, or nil.
func (c *chains) lastOf(key rowkey.Hash) *event {
	if slot := *c.slot(key); slot > 0 {
		return c.last[slot-1]
	}
	return nil
}

// number returns that of a key, which may be new.
func (c *chains) number(key rowkey.Hash) int {
	if needed := len(c.keys) + 1; needed+needed/2 >= len(c.slots) {
		c.makeRoom(needed)
	}
	slot := c.slot(key)
	if *slot == 0 {
		c.keys = append(c.keys, key)
		c.last = append(c.last, nil)
		*slot = int32(len(c.keys))
	}
	return int(*slot - 1)
}

// link puts an event among those of its key. A stored row takes the place of its own event,
// if that has been read again.
func (c *chains) link(e *event) {
	n := c.number(e.key)
	place := &c.last[n]
	for *place != nil && (*place).offset > e.offset {
		place = &(*place).previous
	}
	e.previous = *place
	if before := e.previous; before != nil && before.offset == e.offset && before.lsn == e.lsn {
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
