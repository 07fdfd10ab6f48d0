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

	schemaFields   slot = 6
	schemaMetadata slot = 8
	fieldChildren  slot = 14
	fieldMetadata  slot = 16

	dictionaryData slot = 6

	batchCompression  slot = 10
	batchBufferCounts slot = 12
)

// The kinds of message.
const (
	schemaMessage     = 1
	dictionaryMessage = 2
	batchMessage      = 3
)

var errLength = errors.New("a length is out of range")

// measure returns the size of the first stream, which must be whole, and may hold no
// length that its size does not bear out.
func measure(streams []byte) (size int, err error) {
	defer asError(&err)
	const prefixSize, marker = 8, 0xFFFFFFFF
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
		m := message{bytes: rest[:length:length], room: int(length) / 4}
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
		m.visitFields(header, schemaFields, schemaMetadata)
	case dictionaryMessage:
		err = m.checkBatch(m.child(header, dictionaryData))
	case batchMessage:
		err = m.checkBatch(header)
	default:
		err = errors.New("a message is of no known kind")
	}
	if m.room < 0 {
		err = errLength
	}
	return root.GetInt64Slot(messageBodySize, 0), err
}

func (m *message) visitFields(t *flatbuffers.Table, fields, metadata slot) {
	m.vector(t, metadata)
	start, n := m.vector(t, fields)
	for i := range n {
		m.visitFields(m.tableAt(start+4*i), fieldChildren, fieldMetadata)
	}
}

func (m *message) checkBatch(t *flatbuffers.Table) error {
	if t.Offset(batchCompression) != 0 {
		return errors.New("a batch is marked as compressed")
	}
	start, n := m.vector(t, batchBufferCounts)
	for i := range n {
		if t.GetUint64(start+8*i) > uint64(len(m.bytes)) {
			return errLength
		}
	}
	return nil
}
