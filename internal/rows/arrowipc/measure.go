package arrowipc

import (
	"encoding/binary"
	"errors"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"
)

// A slot is the place of a field in a table of Arrow's Message.fbs or Schema.fbs.
type slot = flatbuffers.VOffsetT

const (
	messageKind     slot = 6
	messageHeader   slot = 8
	messageBodySize slot = 10
	messageMetadata slot = 12

	schemaFields    slot = 6
	schemaMetadata  slot = 8
	fieldType       slot = 8
	fieldDictionary slot = 12
	fieldChildren   slot = 14
	fieldMetadata   slot = 16

	dictionaryID    slot = 4 // in a field's encoding, and in a dictionary's batch
	dictionaryData  slot = 6
	dictionaryDelta slot = 8

	batchCompression  slot = 10
	batchBufferCounts slot = 12
)

// The kinds of message.
const (
	schemaMessage     = 1
	dictionaryMessage = 2
	batchMessage      = 3
)

// The types that have a count of buffers in each batch.
const (
	binaryView = 23
	stringView = 24
)

// A batchKind is the stream's rows, or else one of its dictionaries.
type batchKind struct {
	isDictionary bool
	id           int64
}

var errLength = errors.New("a length is out of range")

// measure returns the size of the first stream, which must be whole, and may hold no
// length that its size does not bear out.
func measure(streams []byte) (size int, err error) {
	defer asError(&err)
	const prefixSize, marker = 8, 0xFFFFFFFF
	views := map[batchKind]int{}
	for rest := streams; len(rest) >= prefixSize; {
		if binary.LittleEndian.Uint32(rest) != marker {
			return 0, errors.New("a message lacks its marker")
		}
		length := int64(binary.LittleEndian.Uint32(rest[4:]))
		rest = rest[prefixSize:]
		if length == 0 {
			return len(streams) - len(rest), nil
		}
		if length > int64(len(rest)) {
			break
		}
		m := message{bytes: rest[:length:length], room: int(length) / 4, views: views}
		body, err := m.check()
		if err != nil {
			return 0, err
		}
		if body < 0 || body > int64(len(rest))-length {
			break
		}
		rest = rest[length+body:]
	}
	return 0, io.ErrUnexpectedEOF
}

// A message is the metadata before a body.
type message struct {
	bytes []byte
	room  int // how many more elements its vectors can have

	views map[batchKind]int // how many columns of views the stream's schema has
}

func (m *message) tableAt(offset flatbuffers.UOffsetT) *flatbuffers.Table {
	return &flatbuffers.Table{Bytes: m.bytes, Pos: offset + flatbuffers.GetUOffsetT(m.bytes[offset:])}
}

func (m *message) child(t *flatbuffers.Table, s slot) *flatbuffers.Table {
	return m.tableAt(t.Pos + flatbuffers.UOffsetT(t.Offset(s)))
}

// vector returns where the elements of a vector start, and their number. It takes
// them from the room, and gives none once that has run out.
func (m *message) vector(t *flatbuffers.Table, s slot) (start, n flatbuffers.UOffsetT) {
	offset := flatbuffers.UOffsetT(t.Offset(s))
	if offset == 0 {
		return 0, 0
	}
	length := t.VectorLen(offset)
	m.room -= length
	if m.room < 0 {
		return 0, 0
	}
	return t.Vector(offset), flatbuffers.UOffsetT(length)
}

// check visits each length by which arrow-go allocates, and returns the size of the body.
func (m *message) check() (body int64, err error) {
	root := m.tableAt(0)
	m.vector(root, messageMetadata)
	switch header := m.child(root, messageHeader); root.GetByteSlot(messageKind, 0) {
	case schemaMessage:
		m.visitFields(header, schemaFields, schemaMetadata, batchKind{})
	case dictionaryMessage:
		if header.GetBoolSlot(dictionaryDelta, false) { // arrow-go would join dictionaries that nothing has checked.
			return 0, errors.New("a dictionary is marked as a delta")
		}
		err = m.checkBatch(m.child(header, dictionaryData), batchKind{true, header.GetInt64Slot(dictionaryID, 0)})
	case batchMessage:
		err = m.checkBatch(header, batchKind{})
	default:
		err = errors.New("a message is of no known kind")
	}
	if m.room < 0 {
		err = errLength
	}
	return root.GetInt64Slot(messageBodySize, 0), err
}

func (m *message) visitFields(t *flatbuffers.Table, fields, metadata slot, within batchKind) {
	m.vector(t, metadata)
	start, n := m.vector(t, fields)
	for i := range n {
		field, kind := m.tableAt(start+4*i), within
		if field.Offset(fieldDictionary) != 0 {
			kind = batchKind{true, m.child(field, fieldDictionary).GetInt64Slot(dictionaryID, 0)}
		}
		if dt := field.GetByteSlot(fieldType, 0); dt == binaryView || dt == stringView {
			m.views[kind]++
		}
		m.visitFields(field, fieldChildren, fieldMetadata, kind)
	}
}

func (m *message) checkBatch(t *flatbuffers.Table, kind batchKind) error {
	if t.Offset(batchCompression) != 0 {
		return errors.New("a batch is marked as compressed")
	}
	start, n := m.vector(t, batchBufferCounts)
	if int(n) < m.views[kind] { // arrow-go would take what follows for a count.
		return errLength
	}
	for i := range n {
		if t.GetUint64(start+8*i) > uint64(len(m.bytes)) {
			return errLength
		}
	}
	return nil
}
