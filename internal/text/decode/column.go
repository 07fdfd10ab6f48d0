package decode

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindDecimal
	kindString
	kindBinary
	kindFixed
	kindUUID
	kindDate
	kindTime
	kindTimestamp
	kindStruct
	kindList
	kindMap
)

var kinds = map[arrow.Type]kind{
	arrow.BOOL: kindBool,
	arrow.INT8: kindInt, arrow.INT16: kindInt, arrow.INT32: kindInt, arrow.INT64: kindInt,
	arrow.UINT8: kindUint, arrow.UINT16: kindUint, arrow.UINT32: kindUint, arrow.UINT64: kindUint,
	arrow.FLOAT32: kindFloat, arrow.FLOAT64: kindFloat, arrow.DECIMAL128: kindDecimal,
	arrow.STRING: kindString, arrow.BINARY: kindBinary, arrow.FIXED_SIZE_BINARY: kindFixed,
	arrow.DATE32: kindDate, arrow.TIME32: kindTime, arrow.TIME64: kindTime, arrow.TIMESTAMP: kindTimestamp,
	arrow.STRUCT: kindStruct, arrow.LIST: kindList, arrow.MAP: kindMap,
}

// A column is an array in the making. Unlike Arrow's builders, it can be cut back.
type column struct {
	field arrow.Field
	path  string
	kind  kind
	width int   // of one value in data, or 0 if that varies
	wire  *Wire // nil for most

	n        int
	nulls    []int32 // their positions
	data     []byte
	offsets  []int32 // into data or the child; nil for fixed widths and structs
	children []*column
	padding  *padding

	names   *Names          // of a struct's children
	keys    map[string]*key // the JSON keys that a struct has met, as spelled
	opening lead            // from the brace of its last object
	quiet   bool            // whether its strays go unnoted
}

// padding counts the bytes that NULLs take in a set of rows. Unlike values they need no
// text, so a list of empty objects can stand for gigabytes.
type padding struct {
	bytes int
	limit int // for the end of the current record
}

func newColumn(f arrow.Field, path string, padded *padding) (*column, error) {
	k, ok := kinds[f.Type.ID()]
	if ext, isExt := f.Type.(arrow.ExtensionType); isExt && ext.ExtensionName() == "arrow.uuid" {
		return &column{field: f, path: path, kind: kindUUID, width: 16, padding: padded}, nil
	} else if !ok {
		return nil, fmt.Errorf("column %q is %s, into which text cannot be decoded", path, f.Type)
	}
	c := &column{field: f, path: path, kind: k, padding: padded, wire: wireOf(f)}
	var fields []arrow.Field
	switch dt := f.Type.(type) {
	case *arrow.StructType:
		fields = dt.Fields()
		c.names, c.keys = &Names{}, map[string]*key{}
		for _, child := range fields {
			if _, taken := c.names.exact[child.Name]; taken {
				return nil, fmt.Errorf("column %q appears twice", child.Name)
			}
			c.names.Add(child.Name)
		}
	case arrow.ListLikeType:
		fields, c.offsets = []arrow.Field{dt.ElemField()}, []int32{0}
	case arrow.FixedWidthDataType:
		c.width = (dt.BitWidth() + 7) / 8
	default:
		c.offsets = []int32{0}
	}
	for _, field := range fields {
		childPath := path
		if k == kindStruct {
			childPath = strings.TrimPrefix(path+"."+field.Name, ".")
		}
		child, err := newColumn(field, childPath, padded)
		if err != nil {
			return nil, err
		}
		c.children = append(c.children, child)
	}
	return c, nil
}

// matchExactly stops the column's structs from ignoring case and spacing in names.
func (c *column) matchExactly() {
	if c.names != nil {
		clear(c.names.folded)
	}
	for _, child := range c.children {
		child.matchExactly()
	}
}

func (c *column) overhead() int {
	size := 4 + max(c.width, 4)
	for _, child := range c.children {
		size += child.overhead()
	}
	return size
}

func (c *column) grow(n int) {
	c.data = slices.Grow(c.data, n*c.width)
	if c.offsets != nil {
		c.offsets = slices.Grow(c.offsets, n)
	}
}

// addBits appends a value of up to eight bytes.
func (c *column) addBits(v uint64) {
	switch c.width {
	case 8:
		c.data = binary.NativeEndian.AppendUint64(c.data, v)
	case 4:
		c.data = binary.NativeEndian.AppendUint32(c.data, uint32(v))
	case 2:
		c.data = binary.NativeEndian.AppendUint16(c.data, uint16(v))
	default:
		c.data = append(c.data, byte(v))
	}
	c.n++
}

func (c *column) addBytes(v []byte) {
	c.data = append(c.data, v...)
	c.close()
}

// close ends a value whose bytes or elements have been appended.
func (c *column) close() {
	switch c.kind {
	case kindString, kindBinary:
		c.offsets = append(c.offsets, int32(len(c.data)))
	case kindList, kindMap:
		c.offsets = append(c.offsets, int32(c.children[0].n))
	}
	c.n++
}

// addNull appends NULL, if the column may hold it.
func (c *column) addNull() error {
	if !c.field.Nullable {
		return fmt.Errorf("required column %q has no value", c.path)
	}
	c.pad()
	if c.padding.bytes > c.padding.limit {
		return errExpands
	}
	return nil
}

// pad appends NULL or, in a required field of a NULL struct, a zero.
func (c *column) pad() {
	if c.field.Nullable {
		c.nulls = append(c.nulls, int32(c.n))
	}
	if c.kind == kindStruct {
		for _, child := range c.children {
			child.pad()
		}
	}
	c.padding.bytes += 4 + max(c.width, 4)
	if c.width == 8 {
		c.addBits(0)
		return
	}
	c.data = append(c.data, make([]byte, c.width)...)
	c.close()
}

// closeStruct ends a struct, with NULL in the fields that got no value.
func (c *column) closeStruct() error {
	for _, child := range c.children {
		if child.n == c.n {
			if err := child.addNull(); err != nil {
				return err
			}
		}
	}
	c.n++
	return nil
}

// truncate drops all values from the nth on, and any that was left unfinished.
func (c *column) truncate(n int) {
	c.n = n
	kept, _ := slices.BinarySearch(c.nulls, int32(n))
	c.nulls = c.nulls[:kept]
	if c.offsets != nil {
		c.offsets = c.offsets[:n+1]
		n = int(c.offsets[n])
	}
	for _, child := range c.children {
		child.truncate(n)
	}
	if c.kind < kindStruct {
		c.data = c.data[:n*max(c.width, 1)]
	}
}

func (c *column) array(mem memory.Allocator) arrow.Array {
	data := c.arrayData(mem)
	defer data.Release()
	return array.MakeFromData(data)
}

func (c *column) arrayData(mem memory.Allocator) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	add := func(size int) []byte {
		b := memory.NewResizableBuffer(mem)
		b.Resize(size)
		buffers = append(buffers, b)
		return b.Bytes()
	}
	bitmapSize := (c.n + 7) / 8
	if len(c.nulls) > 0 {
		buffers = nil
		valid := add(bitmapSize)
		memory.Set(valid, 0xFF)
		for _, row := range c.nulls {
			bitutil.ClearBit(valid, int(row))
		}
	}
	if c.offsets != nil {
		copy(add(4*len(c.offsets)), arrow.GetBytes(c.offsets))
	}
	if c.kind == kindBool {
		bits := add(bitmapSize)
		for row, v := range c.data {
			bitutil.SetBitTo(bits, row, v != 0)
		}
	} else if c.kind < kindStruct {
		copy(add(len(c.data)), c.data)
	}
	children := make([]arrow.ArrayData, len(c.children))
	for i, child := range c.children {
		children[i] = child.arrayData(mem)
		defer children[i].Release()
	}
	data := array.NewData(c.field.Type, c.n, buffers, children, len(c.nulls), 0)
	for _, b := range buffers {
		if b != nil {
			b.Release()
		}
	}
	return data
}
