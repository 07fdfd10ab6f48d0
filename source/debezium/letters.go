package debezium

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/origin"
)

// A dead letter may have changed a large value, so a later event of its key that leaves the
// value as it is cannot take that from an earlier row. A letter's payload may be beyond
// reading, and so its key is the record's own.

// maxLetters bounds the letters that are kept.
const maxLetters = 10_000

// A place is where a record is in the topic, and the hash of its key as that was sent.
type place struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Key       uint64 `json:"key"`
}

func sentKey(records arrow.RecordBatch, row int) uint64 {
	if key := origin.Bytes(records, "key"); key != nil {
		return xxh3.Hash(key(row))
	}
	return 0
}

// letters are the records that have been rejected, and not yet replayed.
type letters struct {
	ByKey map[uint64][]place `json:"by_key,omitempty"`
	Count int                `json:"count,omitempty"`

	// Forgotten has the offset after the letters of each partition that became too many.
	Forgotten map[int32]int64 `json:"forgotten,omitempty"`
}

func (s *state) noteLetter(at place) {
	s.Graves.watch(at.Partition, at.Offset)
	s.Letters.add(at)
}

func (l *letters) add(at place) {
	if l.Count == maxLetters {
		l.forget()
	}
	if l.ByKey == nil {
		l.ByKey = map[uint64][]place{}
	}
	if !slices.Contains(l.ByKey[at.Key], at) {
		l.ByKey[at.Key] = append(l.ByKey[at.Key], at)
		l.Count++
	}
}

func (l *letters) forget() {
	ends := map[int32]int64{}
	maps.Copy(ends, l.Forgotten)
	for _, places := range l.ByKey {
		for _, at := range places {
			ends[at.Partition] = max(ends[at.Partition], at.Offset+1)
		}
	}
	*l = letters{Forgotten: ends}
}

func (l *letters) remove(at place) {
	i := slices.Index(l.ByKey[at.Key], at)
	if i < 0 {
		return
	}
	l.Count--
	l.ByKey[at.Key] = slices.Delete(l.ByKey[at.Key], i, i+1)
	if len(l.ByKey[at.Key]) == 0 {
		delete(l.ByKey, at.Key)
	}
}

// endBefore returns the offset after the last letter that may be of a record's key and
// comes before it, or 0.
func (l *letters) endBefore(record place) int64 {
	end := min(l.Forgotten[record.Partition], record.Offset)
	for _, at := range l.ByKey[record.Key] {
		if at.Partition == record.Partition && at.Offset < record.Offset {
			end = max(end, at.Offset+1)
		}
	}
	return end
}

// known returns the event before e, or nil if a letter lies between them.
func (c *chains) known(e *event) *event {
	before := c.previous(e)
	if before != nil && before.offset+1 < e.pastLetter {
		return nil
	}
	return before
}
