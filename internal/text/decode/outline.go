package decode

import (
	"fmt"

	"github.com/medallion/medallion/internal/text/avrodata"
)

// JSON spells bytes as a string of base64. So text that reached a column of bytes by way of
// JSON would be changed, and so would bytes in a column of text.

// mismatch returns an error if a schema, which may be nil, has such a field.
func (r *Rows) mismatch(t *avrodata.Type) error {
	if t == nil {
		return nil
	}
	err, checked := r.mismatches[t]
	if !checked {
		err = r.root.mismatch(t)
		r.mismatches[t] = err
	}
	return err
}

func (c *column) mismatch(t *avrodata.Type) error {
	const message = "column %q holds %s, and the record's schema has %s there; give it that type"
	switch t = t.Plain(); {
	case t.Kind == avrodata.Bytes && c.kind == kindString:
		return fmt.Errorf(message, c.path, "text", "bytes")
	case t.Kind == avrodata.String && (c.kind == kindBinary || c.kind == kindFixed):
		return fmt.Errorf(message, c.path, "bytes", "text")
	case t.Kind == avrodata.Array && c.kind == kindList:
		return c.children[0].mismatch(t.Fields[0].Type)
	case t.Kind == avrodata.Map && c.kind == kindMap:
		return c.children[0].children[1].mismatch(t.Fields[0].Type)
	case t.Kind == avrodata.Record && c.kind == kindStruct:
		return c.fieldsMismatch(t.Fields)
	}
	return nil
}

func (c *column) fieldsMismatch(fields []avrodata.Field) error {
	for _, f := range fields {
		at := c.names.Find(f.Name)
		if at < 0 {
			continue
		}
		if err := c.children[at].mismatch(f.Type); err != nil {
			return err
		}
	}
	return nil
}
