package keyindex

import (
	"encoding/binary"
	"io"

	"github.com/medallion/medallion/internal/table/store"
)

// flushSize is how many bytes a builder collects for one write.
const flushSize = 16 * pageSize

// A Builder writes the index of one data file. It reports no errors: an index
// that cannot be written is removed, and built again by the next merge or lookup.
// Two may write one index at once: they write the same bytes to the same places, and a
// reader takes what is missing meanwhile for damage.
type Builder struct {
	spec     *Spec
	fs       *store.FS
	location string
	seed     uint64

	rows    int64
	partial Rows       // less than a block
	his     [][]uint64 // the high word of each row's hash
	offsets []byte

	out       io.WriteCloser // nil until there are enough rows
	failed    bool
	written   int64
	pending   []byte
	checksums []byte
}

// NewBuilder starts the index of a data file.
func (s *Spec) NewBuilder(fs *store.FS, dataFile string) *Builder {
	return &Builder{spec: s, fs: fs, location: s.location(dataFile), seed: s.seed(dataFile)}
}

// Add appends the next rows of the file.
func (b *Builder) Add(rows Rows) {
	if b.failed {
		return
	}
	size := hashSize + b.spec.Width
	his := make([]uint64, b.spec.Len(rows))
	for i := range his {
		his[i] = binary.LittleEndian.Uint64(rows[i*size:])
	}
	b.his = append(b.his, his)
	b.rows += int64(len(his))

	full := blockRows * size
	for len(b.partial)+len(rows) >= full {
		n := full - len(b.partial)
		if n == full {
			b.addBlock(rows[:n])
		} else {
			b.addBlock(append(b.partial, rows[:n]...))
		}
		b.partial, rows = b.partial[:0], rows[n:]
	}
	b.partial = append(b.partial, rows...)
}

func (b *Builder) size() int64 { return b.written + int64(len(b.pending)) }

func (b *Builder) markOffset() {
	b.offsets = binary.LittleEndian.AppendUint32(b.offsets, uint32(b.size()/word))
}

func (b *Builder) addBlock(rows Rows) {
	b.markOffset()
	b.pending = b.spec.appendBlock(b.pending, rows)
	if len(b.pending) >= flushSize && b.spec.Covers(b.rows) {
		n := len(b.pending) / pageSize * pageSize
		b.write(b.pending[:n])
		b.pending = append(b.pending[:0], b.pending[n:]...)
	}
}

// write writes whole pages, or the last of the sections.
func (b *Builder) write(data []byte) {
	if b.out == nil && !b.failed {
		out, err := b.fs.CreateCache(b.location)
		if b.failed = err != nil; !b.failed {
			b.out = out
		}
	}
	if b.failed {
		return
	}
	for at := 0; at < len(data); at += pageSize {
		sum := checksum(b.seed, int64(len(b.checksums)/word), data[at:min(at+pageSize, len(data))])
		b.checksums = binary.LittleEndian.AppendUint64(b.checksums, sum)
	}
	_, err := b.out.Write(data)
	b.failed = err != nil
	b.written += int64(len(data))
}

// Finish completes the index, if the file is large enough to have one.
func (b *Builder) Finish() {
	defer b.Abort()
	if b.failed || !b.spec.Covers(b.rows) {
		return
	}
	if len(b.partial) > 0 {
		b.addBlock(b.partial)
	}
	b.markOffset()
	b.write(append(b.appendLookup(b.pending), b.offsets...))
	if b.failed {
		return
	}
	if _, err := b.out.Write(b.checksums); err == nil && b.out.Close() == nil {
		b.out = nil
	}
}

// appendLookup appends slots, fingerprints and directory, by counting sort.
func (b *Builder) appendLookup(dst []byte) []byte {
	l := newLayout(b.rows, 0)
	starts := make([]uint32, 1<<l.bucketBits+1)
	for _, his := range b.his {
		for _, hi := range his {
			starts[l.bucket(hi)+1]++
		}
	}
	out := append(make([]byte, 0, int64(len(dst))+l.checksums), dst...)[:int64(len(dst))+l.offsets]
	slots := out[len(dst):]
	fingerprints, directory := slots[l.fingerprints:], slots[l.directory:]
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
		binary.LittleEndian.PutUint32(directory[4*i:], starts[i])
	}
	var pos uint64
	for _, his := range b.his {
		for _, hi := range his {
			slot := int(starts[l.bucket(hi)])
			starts[l.bucket(hi)]++
			putBits(slots, slot*l.slotBits, l.slot(pos, hi))
			binary.LittleEndian.PutUint16(fingerprints[2*slot:], l.fingerprint(hi))
			pos++
		}
	}
	return out
}

// Abort removes an unfinished index. After Finish it does nothing.
func (b *Builder) Abort() {
	if b.out != nil {
		_ = b.out.Close()
		_ = b.fs.Remove(b.location)
	}
	*b = Builder{failed: true}
}
