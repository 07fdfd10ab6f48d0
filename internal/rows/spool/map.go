package spool

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/zeebo/xxh3"
)

const (
	// mapKeys is how many keys a map holds in memory, in about 10 MB.
	mapKeys = 100_000

	slotBytes = 32

	// windowSlots is how many slots one read takes in.
	windowSlots = 8
)

// A Value is what a [Map] has for a key.
type Value [2]int64

// A Map holds its first keys in memory, and the rest in a temporary file. It tells them
// apart by a 128-bit hash. The zero Map is empty. It is not safe for concurrent use.
type Map struct {
	held map[xxh3.Uint128]Value
	rest *hashFile // nil until it is needed
}

// Get returns the value of a key, and whether it has one.
func (m *Map) Get(key string) (Value, bool, error) {
	hash := hashOf(key)
	if value, ok := m.held[hash]; ok || m.rest == nil {
		return value, ok, nil
	}
	_, found, err := m.rest.find(hash)
	return found.value, found.isUsed(), err
}

// Set gives a key a value.
func (m *Map) Set(key string, value Value) error {
	return m.Update(key, func(Value, bool) Value { return value })
}

// Update gives a key what next makes of its value, if it has one.
func (m *Map) Update(key string, next func(old Value, has bool) Value) error {
	hash := hashOf(key)
	if old, has := m.held[hash]; has || len(m.held) < mapKeys {
		if m.held == nil {
			m.held = map[xxh3.Uint128]Value{}
		}
		m.held[hash] = next(old, has)
		return nil
	}
	if m.rest == nil || m.rest.used > m.rest.slots()/2 {
		if err := m.grow(); err != nil {
			return err
		}
	}
	at, old, err := m.rest.find(hash)
	if err != nil {
		return err
	}
	if !old.isUsed() {
		m.rest.used++
	}
	return m.rest.write(at, slot{hash, next(old.value, old.isUsed())})
}

// Close empties the map, and removes its file.
func (m *Map) Close() {
	if m.rest != nil {
		remove(m.rest.file)
	}
	*m = Map{}
}

// hashOf is never zero, which marks a free slot.
func hashOf(key string) xxh3.Uint128 {
	hash := xxh3.HashString128(key)
	hash.Lo |= 1
	return hash
}

// grow moves the keys on disk to a file with four times the room.
func (m *Map) grow() error {
	file, err := createTemp("")
	if err != nil {
		return err
	}
	larger := &hashFile{file: file, bits: 18}
	if m.rest != nil {
		larger.bits = m.rest.bits + 2
	}
	err = spillError(file.Truncate(larger.slots() * slotBytes))
	if err == nil && m.rest != nil {
		err = m.rest.copyTo(larger)
	}
	if err != nil {
		remove(file)
		return err
	}
	if m.rest != nil {
		remove(m.rest.file)
	}
	m.rest = larger
	return nil
}

// A hashFile is an open hash table. A key lies in the first free slot from the one that
// the leading bits of its hash name.
type hashFile struct {
	file *os.File
	bits int
	used int64

	window [windowSlots * slotBytes]byte
}

type slot struct {
	hash  xxh3.Uint128
	value Value
}

func (s slot) isUsed() bool { return s.hash.Lo != 0 }

func slotIn(data []byte) slot {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	return slot{xxh3.Uint128{Hi: word(0), Lo: word(1)}, Value{int64(word(2)), int64(word(3))}}
}

func (f *hashFile) slots() int64 { return 1 << f.bits }

// find returns the slot that has a hash, or the free one that would.
func (f *hashFile) find(hash xxh3.Uint128) (int64, slot, error) {
	for at := int64(hash.Hi >> (64 - f.bits)); ; at %= f.slots() {
		window := f.window[:min(windowSlots, f.slots()-at)*slotBytes]
		if err := f.read(window, at); err != nil {
			return 0, slot{}, err
		}
		for ; len(window) > 0; window = window[slotBytes:] {
			if s := slotIn(window); s.hash == hash || !s.isUsed() {
				return at, s, nil
			}
			at++
		}
	}
}

func (f *hashFile) read(slots []byte, at int64) error {
	if _, err := f.file.ReadAt(slots, at*slotBytes); err != nil {
		return fmt.Errorf("reading spilled keys: %w", err)
	}
	return nil
}

func (f *hashFile) write(at int64, s slot) error {
	data := f.window[:0]
	for _, word := range [...]uint64{s.hash.Hi, s.hash.Lo, uint64(s.value[0]), uint64(s.value[1])} {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	_, err := f.file.WriteAt(data, at*slotBytes)
	return spillError(err)
}

func (f *hashFile) copyTo(other *hashFile) error {
	const blockSlots = 4096
	block := make([]byte, blockSlots*slotBytes)
	for start := int64(0); start < f.slots(); start += blockSlots {
		if err := f.read(block, start); err != nil {
			return err
		}
		for rest := block; len(rest) > 0; rest = rest[slotBytes:] {
			if err := other.insert(slotIn(rest)); err != nil {
				return err
			}
		}
	}
	return nil
}

// insert adds a slot of another file, unless it is free.
func (f *hashFile) insert(s slot) error {
	if !s.isUsed() {
		return nil
	}
	at, _, err := f.find(s.hash)
	if err != nil {
		return err
	}
	f.used++
	return f.write(at, s)
}
