package avrodata

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// Magic is how a container file begins.
const Magic = "Obj\x01"

// maxBlockBytes bounds a block, stored or decompressed, and each entry of the header.
const maxBlockBytes = 64 << 20

var errDamaged = errors.New("it is not a complete Avro container file")

// A Container reads the blocks of a file.
type Container struct {
	Type *Type

	in    *bufio.Reader
	buf   bytes.Buffer
	sync  [16]byte
	codec ocf.Codec // nil if blocks are not compressed
}

// OpenContainer reads a file's header. The caller closes the container.
func OpenContainer(file io.Reader) (*Container, error) {
	c := &Container{in: bufio.NewReaderSize(file, 256<<10)}
	meta, err := c.header()
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse(string(meta["avro.schema"]))
	if err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	if c.Type, err = Compile(schema); err != nil {
		return nil, err
	}
	switch name := string(meta["avro.codec"]); name {
	case "", "null":
	case "deflate":
		c.codec = ocf.DeflateCodec(flate.DefaultCompression)
	case "snappy":
		c.codec = ocf.SnappyCodec()
	case "zstandard":
		c.codec, err = ocf.ZstdCodec(nil, nil)
	default:
		err = fmt.Errorf("it has the codec %.40q, which cannot be read; use deflate, snappy or zstandard", name)
	}
	return c, err
}

// Close frees what the codec holds.
func (c *Container) Close() {
	if c.codec != nil {
		_ = c.codec.Close() // Closing after a read has nothing to report.
	}
}

func (c *Container) header() (map[string][]byte, error) {
	const maxEntries = 1024
	var magic [len(Magic)]byte
	if _, err := io.ReadFull(c.in, magic[:]); err != nil || string(magic[:]) != Magic {
		return nil, errDamaged
	}
	meta := map[string][]byte{}
	for room := int64(maxEntries); ; {
		n, err := binary.ReadVarint(c.in)
		if err == nil && n < 0 {
			n = -n
			_, err = binary.ReadVarint(c.in) // the size in bytes
		}
		if err != nil || n < 0 || n > room {
			return nil, errDamaged
		}
		if n == 0 {
			break
		}
		room -= n
		if err := c.entries(n, meta); err != nil {
			return nil, err
		}
	}
	if _, err := io.ReadFull(c.in, c.sync[:]); err != nil {
		return nil, errDamaged
	}
	return meta, nil
}

// entries reads n entries of the header, and keeps Avro's own.
func (c *Container) entries(n int64, meta map[string][]byte) error {
	for range n {
		key, keyErr := c.bytes()
		name := string(key)
		value, valueErr := c.bytes()
		if err := errors.Join(keyErr, valueErr); err != nil {
			return errDamaged
		}
		if name == "avro.schema" || name == "avro.codec" {
			meta[name] = bytes.Clone(value)
		}
	}
	return nil
}

// bytes lends what follows a length, until the next call.
func (c *Container) bytes() ([]byte, error) {
	size, err := binary.ReadVarint(c.in)
	switch {
	case err != nil || size < 0:
		return nil, errDamaged
	case size > maxBlockBytes:
		return nil, fmt.Errorf("it has a block that is larger than the limit of %d MiB", maxBlockBytes>>20)
	}
	c.buf.Reset() // It grows with what is really there.
	if _, err := io.CopyN(&c.buf, c.in, size); err != nil {
		return nil, errDamaged
	}
	return c.buf.Bytes(), nil
}

// A Block is some records of a container.
type Block struct {
	Records int64
	Data    []byte
	Skipped bool // whether Data has been left out
}

// Next lends the next block, or returns io.EOF. If skip is positive and covers all of its
// records, it is not decompressed.
func (c *Container) Next(skip int64) (b Block, err error) {
	if b.Records, err = binary.ReadVarint(c.in); errors.Is(err, io.EOF) {
		return Block{}, io.EOF
	}
	if err != nil || b.Records < 0 || b.Records > maxBlockBytes {
		return Block{}, errDamaged
	}
	if b.Data, err = c.bytes(); err != nil {
		return Block{}, err
	}
	var sync [16]byte
	switch _, err := io.ReadFull(c.in, sync[:]); {
	case err != nil || sync != c.sync:
		return Block{}, errDamaged
	case skip > 0 && b.Records <= skip:
		return Block{Records: b.Records, Skipped: true}, nil
	case c.codec == nil:
		return b, nil
	}
	b.Data, err = c.codec.(ocf.BoundedDecompressor).DecompressBounded(b.Data, maxBlockBytes)
	return b, err
}
