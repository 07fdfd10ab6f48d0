package keyindex

import (
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/store"
)

// Rows is a stretch of an index's rows section.
type Rows []byte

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

// A Builder writes the index of one data file. It reports no errors: an index
// that cannot be written is removed, and built again by the next merge or lookup.
// Two may write one index at once: they write the same bytes to the same places, and a
// reader takes what is missing meanwhile for damage.
type Builder struct {
	spec     *Spec
	fs       *store.FS
	location string
	seed     uint64

	out       io.WriteCloser // nil until there are enough rows
	failed    bool
	pending   []byte // less than a block, once out is open
	checksums []byte
	his       [][]uint64 // the high word of each row's hash
	rows      int64
}

// NewBuilder starts the index of a data file.
func (s *Spec) NewBuilder(fs *store.FS, dataFile string) *Builder {
	return &Builder{spec: s, fs: fs, location: s.location(dataFile), seed: s.seed(dataFile)}
}

// Add appends the next rows of the file.
func (b *Builder) Add(rows Rows) {
	his := make([]uint64, b.spec.Len(rows))
	for i := range his {
		his[i] = binary.LittleEndian.Uint64(rows[i*(hashSize+b.spec.Width):])
	}
	b.his, b.rows = append(b.his, his), b.rows+int64(len(his))
	if b.out == nil && !b.failed && b.spec.Covers(b.rows) {
		out, err := b.fs.CreateCache(b.location)
		b.failed = err != nil
		if !b.failed {
			b.out = out
			rows = append(b.pending, rows...)
			b.pending = nil
		}
	}
	b.write(rows)
}

func (b *Builder) write(data []byte) {
	if b.failed {
		return
	}
	if b.out == nil {
		b.pending = append(b.pending, data...)
		return
	}
	_, err := b.out.Write(data)
	b.failed = err != nil
	for len(b.pending)+len(data) >= blockSize {
		n := blockSize - len(b.pending)
		if n == blockSize {
			b.sum(data[:n])
		} else {
			b.sum(append(b.pending, data[:n]...))
		}
		b.pending, data = b.pending[:0], data[n:]
	}
	b.pending = append(b.pending, data...)
}

func (b *Builder) sum(block []byte) {
	b.checksums = binary.LittleEndian.AppendUint64(b.checksums, checksum(b.seed, int64(len(b.checksums)/8), block))
}

// Finish completes the index, if the file is large enough to have one.
func (b *Builder) Finish() {
	if b.out == nil || !b.spec.Covers(b.rows) {
		b.Abort()
		return
	}
	b.write(b.lookupSections())
	if len(b.pending) > 0 {
		b.sum(b.pending)
	}
	_, err := b.out.Write(b.checksums)
	if closeErr := b.out.Close(); b.failed || err != nil || closeErr != nil {
		_ = b.fs.Remove(b.location)
	}
	b.out = nil
}

// lookupSections returns positions, fingerprints and directory, by counting sort.
func (b *Builder) lookupSections() []byte {
	l := b.spec.layout(b.rows)
	starts := make([]uint32, 1<<l.bucketBits+1)
	for _, his := range b.his {
		for _, hi := range his {
			starts[l.bucket(hi)+1]++
		}
	}
	out := make([]byte, l.checksums-l.positions)
	fingerprints, directory := out[l.fingerprints-l.positions:], out[l.directory-l.positions:]
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
		binary.LittleEndian.PutUint32(directory[4*i:], starts[i])
	}
	var pos uint32
	for _, his := range b.his {
		for _, hi := range his {
			slot := int(starts[l.bucket(hi)])
			starts[l.bucket(hi)]++
			binary.LittleEndian.PutUint32(out[4*slot:], pos)
			binary.LittleEndian.PutUint16(fingerprints[2*slot:], l.fingerprint(hi))
			pos++
		}
	}
	b.his = nil
	return out
}

// Abort removes an unfinished index. After Finish it does nothing.
func (b *Builder) Abort() {
	if b.out != nil {
		_ = b.out.Close()
		_ = b.fs.Remove(b.location)
		b.out = nil
	}
}
