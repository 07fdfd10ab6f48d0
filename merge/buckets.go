package merge

import (
	"context"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sync"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/spool"
)

const bucketBits = 8

// An entry stands for one source row: the hash of its key, its number, the length
// of its stamp with some flags, and the stamp. It may have others after it.
type entry []byte

const (
	flagsAt     = hashSize + 4
	entryHeader = hashSize + 8
)

const (
	flagDelete = 1 << iota

	// A key's History may take several passes. These mark the entries at which one takes
	// over from the pass before, and at which it leaves off.
	flagResumes
	flagFence

	flagBits = iota
)

func (e entry) hash() rowkey.Hash {
	return rowkey.Hash{Hi: binary.LittleEndian.Uint64(e), Lo: binary.LittleEndian.Uint64(e[8:])}
}
func (e entry) row() uint32        { return binary.LittleEndian.Uint32(e[hashSize:]) }
func (e entry) has(flag byte) bool { return e[flagsAt]&flag != 0 }
func (e entry) isDelete() bool     { return e.has(flagDelete) }
func (e entry) size() int {
	return entryHeader + int(binary.LittleEndian.Uint32(e[flagsAt:])>>flagBits)
}
func (e entry) stamp() []byte { return e[entryHeader:e.size()] }

// entriesIn yields each of the entries that lie one after another in data, by itself.
func entriesIn(data []byte) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for rest := entry(data); len(rest) > 0; rest = rest[rest.size():] {
			if !yield(rest[:rest.size()]) {
				return
			}
		}
	}
}

// buckets holds the source's entries by the leading bits of their hash.
type buckets struct {
	binStore
	maxPass int

	// all is in the order of hashes. Until [attempt.relieve] it has one bucket for each
	// value of the first bits.
	all []*bucket
}

type bucket struct {
	bin
	entries int
	shared  int // how many leading bits its hashes share by design

	first rowkey.Hash
	mixed bool // whether it has a hash other than first

	// resumes is whether it goes on with the key of the bucket before.
	resumes bool
}

func newBuckets(budget int64, dir string) *buckets {
	return &buckets{
		binStore: binStore{file: spool.NewFile(dir), maxHeld: int(budget / 8)},
		maxPass:  int(budget / 12), // A pass takes about four times the bytes of its entries.
		all:      fanOut(0),
	}
}

// fanOut returns a bucket for each value of the bits that follow the shared ones.
func fanOut(shared int) []*bucket {
	all := make([]*bucket, 1<<bucketBits)
	for i := range all {
		all[i] = &bucket{shared: shared + bucketBits}
	}
	return all
}

func (b *buckets) close() { b.file.Close() }

func (b *buckets) add(hash rowkey.Hash, row uint32, isDelete bool, stamp []byte) {
	length := uint32(len(stamp)) << flagBits
	if isDelete {
		length |= flagDelete
	}
	e := b.place(b.all[hash.Hi>>(64-bucketBits)], hash, entryHeader+len(stamp))
	binary.LittleEndian.AppendUint64(appendHash(e[:0], hash), uint64(length)<<32|uint64(row))
	copy(e[entryHeader:], stamp)
}

// put copies an entry to a bucket, and returns the copy.
func (b *buckets) put(to *bucket, e entry) entry {
	placed := b.place(to, e.hash(), e.size())
	copy(placed, e)
	return placed
}

// place returns room for an entry.
func (b *buckets) place(to *bucket, hash rowkey.Hash, size int) entry {
	if to.entries == 0 {
		to.first = hash
	}
	to.mixed = to.mixed || hash != to.first
	to.entries++
	return b.extend(&to.bin, size)
}

// passes divides the buckets that hold anything into runs that fit the budget.
func (b *buckets) passes() [][]*bucket {
	var passes [][]*bucket
	size := 0
	for _, next := range b.all {
		if next.entries == 0 {
			continue
		}
		size += next.bytes
		if len(passes) == 0 || size > b.maxPass || next.resumes {
			passes, size = append(passes, nil), next.bytes
		}
		passes[len(passes)-1] = append(passes[len(passes)-1], next)
	}
	return passes
}

// A pass is the entries of some buckets, by hash and then by arrival.
type pass struct {
	data   []byte
	keys   []rowkey.Hash // the distinct hashes
	starts []int         // where in data each key begins, and then the end
}

// entries appends those of one key to dst.
func (p *pass) entries(dst []entry, key int) []entry {
	for rest := entry(p.data[p.starts[key]:p.starts[key+1]]); len(rest) > 0; rest = rest[rest.size():] {
		dst = append(dst, rest)
	}
	return dst
}

// load reads and sorts buckets, and frees their memory.
func (b *buckets) load(ctx context.Context, run []*bucket) (*pass, error) {
	offsets, n := make([]int, len(run)+1), 0
	for i, from := range run {
		offsets[i+1], n = offsets[i]+from.bytes, n+from.entries
	}
	p := &pass{data: make([]byte, offsets[len(run)]), keys: make([]rowkey.Hash, 0, n), starts: make([]int, 0, n+1)}
	err := parallel.For(ctx, len(run), func(_ context.Context, i int) error {
		own := p.data[offsets[i]:offsets[i]:offsets[i+1]]
		err := b.drain(&run[i].bin, func(entries []byte) error {
			own = append(own, entries...)
			return nil
		})
		if err == nil && run[i].mixed {
			s := sorters.Get().(*sorter)
			defer sorters.Put(s)
			s.sort(own, run[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for at := 0; at < len(p.data); at += entry(p.data[at:]).size() {
		if hash := entry(p.data[at:]).hash(); at == 0 || hash != p.keys[len(p.keys)-1] {
			p.keys, p.starts = append(p.keys, hash), append(p.starts, at)
		}
	}
	p.starts = append(p.starts, len(p.data))
	return p, nil
}

// A sorter has the memory for sorting one bucket after another.
type sorter struct {
	unsorted []byte
	next     []uint32
	order    []int
}

var sorters = sync.Pool{New: func() any { return new(sorter) }}

// sort puts the entries of a bucket in order. Hashes are uniform, so a counting sort
// on their next bits leaves little to compare.
func (s *sorter) sort(entries []byte, of *bucket) {
	width := bits.Len(uint(of.entries))
	s.unsorted = append(s.unsorted[:0], entries...)
	s.next = append(s.next[:0], make([]uint32, 1<<width+1)...)
	s.order = append(s.order[:0], make([]int, of.entries)...)
	src, next, order := s.unsorted, s.next, s.order

	slot := func(at int) uint64 { return entry(src[at:]).hash().Hi << of.shared >> (64 - width) }
	for at := 0; at < len(src); at += entry(src[at:]).size() {
		next[slot(at)+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
	}
	for at := 0; at < len(src); at += entry(src[at:]).size() {
		to := &next[slot(at)]
		order[*to] = at
		*to++
	}
	byHash := func(a, b int) int { return entry(src[a:]).hash().Compare(entry(src[b:]).hash()) }
	var from uint32
	for _, to := range next {
		if to > from+1 {
			slices.SortStableFunc(order[from:to], byHash)
		}
		from = to
	}
	for _, at := range order {
		entries = entries[copy(entries, src[at:at+entry(src[at:]).size()]):]
	}
}
