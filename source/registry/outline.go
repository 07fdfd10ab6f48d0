package registry

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/medallion/medallion/internal/text/avrodata"
)

// outlines say where the JSON of each Protobuf message has text and where bytes.
type outlines map[protoreflect.FullName]*avrodata.Type

func (o outlines) addAll(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		o.ofMessage(messages.Get(i))
		o.addAll(messages.Get(i).Messages())
	}
}

func (o outlines) ofMessage(message protoreflect.MessageDescriptor) *avrodata.Type {
	name, fields := message.FullName(), message.Fields()
	if name == "google.protobuf.StringValue" || name == "google.protobuf.BytesValue" {
		return o.ofValue(fields.Get(0))
	}
	if o[name] != nil {
		return o[name]
	}
	t := &avrodata.Type{Kind: avrodata.Record}
	o[name] = t
	for i := range fields.Len() {
		t.Fields = append(t.Fields, avrodata.Field{Name: string(fields.Get(i).Name()), Type: o.ofField(fields.Get(i))})
	}
	return t
}

func (o outlines) ofField(field protoreflect.FieldDescriptor) *avrodata.Type {
	switch {
	case field.IsMap():
		return &avrodata.Type{Kind: avrodata.Map, Fields: []avrodata.Field{{Type: o.ofValue(field.MapValue())}}}
	case field.IsList():
		return &avrodata.Type{Kind: avrodata.Array, Fields: []avrodata.Field{{Type: o.ofValue(field)}}}
	}
	return o.ofValue(field)
}

func (o outlines) ofValue(field protoreflect.FieldDescriptor) *avrodata.Type {
	switch {
	case field.Message() != nil:
		return o.ofMessage(field.Message())
	case field.Kind() == protoreflect.StringKind:
		return &avrodata.Type{Kind: avrodata.String}
	case field.Kind() == protoreflect.BytesKind:
		return &avrodata.Type{Kind: avrodata.Bytes}
	}
	return &avrodata.Type{}
}
