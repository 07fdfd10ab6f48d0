package registry

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	// Confluent's clients take these for granted, and do not register them.
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/timeofday"

	"github.com/medallion/medallion/internal/text/decode"
)

// confluentFiles describes the other files that Confluent's clients do not register.
var confluentFiles = map[string]string{
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
}

// rootFile names the schema itself among the files that it imports.
const rootFile = "<schema>.proto"

func protobufOpener(ctx context.Context, text string, references []reference) (opener, error) {
	files := map[string]string{rootFile: text}
	for _, ref := range references {
		files[ref.name] = ref.text
	}
	resolve := func(name string) (protocompile.SearchResult, error) { return findFile(name, files) }
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(resolve))}
	compiled, err := compiler.Compile(ctx, rootFile)
	if ctx.Err() != nil {
		return nil, decode.Unavailable{Cause: ctx.Err()}
	}
	if err != nil {
		return nil, err
	}
	// A field that has its default value is not sent, and has that value all the same.
	toJSON := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: compiled.AsResolver()}
	known := outlines{}
	known.addAll(compiled[0].Messages())
	return func(body []byte) (decode.Message, error) {
		message, err := parseMessage(compiled[0], body)
		if err != nil {
			return decode.Message{}, err
		}
		body, err = toJSON.Marshal(message)
		return decode.Message{Body: body, Outline: known[message.ProtoReflect().Descriptor().FullName()]}, err
	}, nil
}

// findFile returns a file as text or, as Confluent's Python client registers it, as the
// base64 of its descriptor.
func findFile(name string, registered map[string]string) (protocompile.SearchResult, error) {
	if strings.HasPrefix(name, "google/") {
		if linked, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil {
			return protocompile.SearchResult{Desc: linked}, nil
		}
	}
	text, ok := registered[name]
	if !ok {
		if text, ok = confluentFiles[name]; !ok {
			return protocompile.SearchResult{}, fs.ErrNotExist
		}
	}
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	descriptor := new(descriptorpb.FileDescriptorProto)
	err = proto.Unmarshal(encoded, descriptor)
	descriptor.Name = &name
	nameFields(descriptor.MessageType)
	return protocompile.SearchResult{Proto: descriptor}, err
}

// nameFields gives fields the JSON names that the compiler expects, and Python leaves out.
func nameFields(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.Field {
			field.JsonName = field.Name
		}
		nameFields(message.NestedType)
	}
}

// parseMessage reads the indexes that pick a message of a file, and then that message.
func parseMessage(file protoreflect.FileDescriptor, body []byte) (proto.Message, error) {
	const maxNesting = 32
	indexes, body, err := new(sr.ConfluentHeader).DecodeIndex(body, maxNesting)
	if err != nil || len(indexes) == 0 {
		return nil, errors.New("the Protobuf record does not say which message of its schema it is")
	}
	var descriptor protoreflect.MessageDescriptor
	among := file.Messages()
	for _, at := range indexes {
		if at < 0 || at >= among.Len() {
			return nil, fmt.Errorf("the Protobuf record is the message %v, which its schema lacks", indexes)
		}
		descriptor = among.Get(at)
		among = descriptor.Messages()
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{RecursionLimit: decode.MaxDepth}).Unmarshal(body, message); err != nil {
		return nil, fmt.Errorf("the Protobuf record is no %s: %w", descriptor.FullName(), err)
	}
	return message, nil
}
