package keyindex

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
)

// Rows is the entries of consecutive rows, unpacked: for each its key's hash and its version.
type Rows []byte

// NewRows returns no entries, with room for n.
func (s *Spec) NewRows(n int) Rows { return make(Rows, 0, n*(hashSize+s.Width)) }

// Encode appends the entries for some rows to dst. columns is indexed like the
// spec's schema; only the key and version need be there.
func (s *Spec) Encode(dst Rows, columns []arrow.Array) (Rows, error) {
	key, err := rowkey.New(batch.Pick(columns, s.Key)...)
	if err != nil {
		return nil, err
	}
	hashes := key.Hashes(nil)
	size := hashSize + s.Width
	start := len(dst)
	dst = append(dst, make([]byte, len(hashes)*size)...)
	for i, h := range hashes {
		binary.LittleEndian.PutUint64(dst[start+i*size:], h.Hi)
		binary.LittleEndian.PutUint64(dst[start+i*size+8:], h.Lo)
	}
	return dst, s.SetVersions(dst[start:], columns)
}

// SetVersions overwrites the versions in rows with those in columns.
func (s *Spec) SetVersions(rows Rows, columns []arrow.Array) error {
	if s.Width == 0 {
		return nil
	}
	version, err := rowkey.New(batch.Pick(columns, s.Version)...)
	if err != nil {
		return err
	}
	for i := range s.Len(rows) {
		_, slot := s.At(rows, i)
		clear(slot[len(version.Append(slot[:0], i)):]) // A NULL is shorter, and sorts first when padded with zeros.
	}
	return nil
}

// Len returns the number of entries in rows.
func (s *Spec) Len(rows Rows) int { return len(rows) / (hashSize + s.Width) }

// At returns one entry. The version is lent.
func (s *Spec) At(rows Rows, i int) (hash rowkey.Hash, version []byte) {
	entry := rows[i*(hashSize+s.Width):][:hashSize+s.Width]
	return rowkey.Hash{Hi: binary.LittleEndian.Uint64(entry), Lo: binary.LittleEndian.Uint64(entry[8:])}, entry[hashSize:]
}

// Match calls found for each of rows, which begin at position start, whose key
// is in keys.
func (s *Spec) Match(rows Rows, start int64, keys *Set, found func(key int, pos int64, version []byte)) {
	for i := range s.Len(rows) {
		hash, version := s.At(rows, i)
		if key := keys.Find(hash); key >= 0 {
			found(key, start+int64(i), version)
		}
	}
}
