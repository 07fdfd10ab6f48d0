package write

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/batch"
)

// asDictionary returns the pieces of a string or binary column as one dictionary
// array on the garbage-collected heap. It returns nil if there is no value, or if
// the values outgrow a dictionary page.
//
// Parquet's writer would do the same, but it allocates for every row.
func asDictionary(pieces []arrow.Array) *array.Dictionary {
	rows := length(pieces)
	var (
		words   = newVocabulary()
		indices = make([]int32, 0, rows)
		valid   = make([]byte, bitutil.BytesForBits(int64(rows)))
		nulls   int
	)
	for _, piece := range pieces {
		offsets, data := batch.VarBytes(piece)
		hasNulls := piece.NullN() > 0
		nulls += piece.NullN()
		for row := range piece.Len() {
			if hasNulls && piece.IsNull(row) {
				indices = append(indices, 0)
				continue
			}
			code := words.codeOf(data[offsets[row]:offsets[row+1]])
			if code < 0 {
				return nil
			}
			bitutil.SetBit(valid, len(indices))
			indices = append(indices, code)
		}
	}
	if words.len() == 0 {
		return nil
	}
	return dictionaryOf(
		arrayOf(arrow.PrimitiveTypes.Int32, rows, nulls, valid, arrow.GetBytes(indices)),
		arrayOf(pieces[0].DataType(), words.len(), 0, nil, arrow.GetBytes(words.ends), words.values))
}

// A vocabulary numbers distinct values, and lays them out as Arrow does.
type vocabulary struct {
	ends   []int32
	values []byte
	slots  []int32 // an open hash table of each code plus one
}

func newVocabulary() *vocabulary { return &vocabulary{ends: []int32{0}, slots: make([]int32, 64)} }

func (v *vocabulary) len() int { return len(v.ends) - 1 }

// codeOf returns the number of a value, or -1 if it is new and a dictionary page is full.
func (v *vocabulary) codeOf(value []byte) int32 {
	slot := v.find(value)
	if *slot != 0 {
		return *slot - 1
	}
	if int64(len(v.values)+len(value)+4*len(v.ends)) >= parquet.DefaultDictionaryPageSizeLimit {
		return -1
	}
	v.values = append(v.values, value...)
	v.ends = append(v.ends, int32(len(v.values)))
	*slot = int32(v.len())
	if 4*v.len() > len(v.slots) {
		v.slots = make([]int32, 4*len(v.slots))
		for code := range v.len() {
			*v.find(v.values[v.ends[code]:v.ends[code+1]]) = int32(code) + 1
		}
	}
	return int32(v.len()) - 1
}

// find returns the slot that has a value, or the empty one that would.
func (v *vocabulary) find(value []byte) *int32 {
	for at := xxh3.Hash(value); ; at++ {
		slot := &v.slots[at&uint64(len(v.slots)-1)]
		if *slot == 0 || bytes.Equal(v.values[v.ends[*slot-1]:v.ends[*slot]], value) {
			return slot
		}
	}
}

// dictionaryOf takes values that are distinct, and all of them used.
func dictionaryOf(indices, values arrow.Array) *array.Dictionary {
	dt := &arrow.DictionaryType{IndexType: indices.DataType(), ValueType: values.DataType()}
	return array.NewDictionaryArray(dt, indices, values)
}

// statisticsOf looks only at the dictionary, where Parquet's writer would hash every row to
// find out which of its values are used.
func statisticsOf(d *array.Dictionary) *metadata.EncodedStatistics {
	value := batch.BytesOf(d.Dictionary())
	least, greatest := value(0), value(0)
	for i := range d.Dictionary().Len() {
		if bytes.Compare(value(i), least) < 0 {
			least = value(i)
		}
		if bytes.Compare(value(i), greatest) > 0 {
			greatest = value(i)
		}
	}
	stats := new(metadata.EncodedStatistics).SetNullCount(int64(d.NullN()))
	stats.SetMin(append([]byte{}, least...)).SetMax(append([]byte{}, greatest...))
	stats.ApplyStatSizeLimits(int(parquet.DefaultMaxStatsSize))
	return stats
}

func arrayOf(dt arrow.DataType, rows, nulls int, buffers ...[]byte) arrow.Array {
	wrapped := make([]*memory.Buffer, len(buffers))
	for i, b := range buffers {
		if i > 0 || nulls > 0 {
			wrapped[i] = memory.NewBufferBytes(b)
		}
	}
	return array.MakeFromData(array.NewData(dt, rows, wrapped, nil, nulls, 0))
}

func length(pieces []arrow.Array) (rows int) {
	for _, piece := range pieces {
		rows += piece.Len()
	}
	return rows
}

// mostlyDistinct guesses from a sample whether a dictionary would be wasted on
// a primitive column. Parquet finds that out only after it has built one.
func mostlyDistinct(pieces []arrow.Array) bool {
	const samples = 1024
	if _, nested := pieces[0].DataType().(arrow.NestedType); nested {
		return false
	}
	rows := length(pieces)
	var seen [2 * samples]uint64 // an open hash table of hashes
	var taken, repeats, row int
	for _, piece := range pieces {
		value := plainValues(piece)
		if value == nil {
			return false
		}
		for ; row < piece.Len(); row += 1 + rows/samples {
			if piece.IsNull(row) {
				continue
			}
			taken++
			if isRepeat(seen[:], xxh3.Hash(value(row))) {
				repeats++
			}
		}
		row -= piece.Len()
	}
	// Among d equally likely values, a sample of n holds about n²/2d repeats.
	// A dictionary pays while d is below a tenth of the rows or so.
	return repeats*rows/5 < taken*taken && repeats < taken/2
}

// isRepeat adds a hash to a table that has room, and reports whether it was there.
func isRepeat(seen []uint64, hash uint64) bool {
	for at := hash; ; at++ {
		switch slot := &seen[at&uint64(len(seen)-1)]; *slot {
		case hash:
			return true
		case 0:
			*slot = hash
			return false
		}
	}
}

// plainValues returns a function that lends the bytes of a value, or nil if they are bits.
func plainValues(arr arrow.Array) func(row int) []byte {
	if ext, ok := arr.(array.ExtensionArray); ok {
		arr = ext.Storage()
	}
	fixed, ok := arr.DataType().(arrow.FixedWidthDataType)
	switch {
	case !ok:
		return batch.BytesOf(arr)
	case fixed.BitWidth() < 8:
		return nil
	}
	width := fixed.Bytes()
	values := batch.FixedBytes(arr, width)
	return func(row int) []byte { return values[row*width:][:width] }
}
