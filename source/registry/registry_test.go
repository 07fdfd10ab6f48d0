package registry_test

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	addressAvro = `{"type":"record","name":"Address","namespace":"geo","fields":[{"name":"city","type":"string"}]}`
	firstAvro   = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"}]}`
	laterAvro   = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},
		{"name":"note","type":["null","string"]},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"to","type":"geo.Address"},{"name":"extra","type":"boolean"}]}`

	priceProto = `syntax = "proto3"; import "confluent/type/decimal.proto";
		message Order { int64 id = 1; confluent.type.Decimal total = 2; repeated bytes marks = 3; }`
	addressProto = `syntax = "proto3"; package geo; message Address { string city = 1; }`
	orderProto   = `syntax = "proto3"; import "geo/address.proto"; import "google/protobuf/timestamp.proto";
		message Other {}
		message Order { int64 id = 1; optional string note = 2; google.protobuf.Timestamp at = 3; geo.Address to = 4; }`
)

// A server is a registry with the schemas above.
type server struct {
	*httptest.Server
	down     atomic.Bool
	requests atomic.Int64
}

func newServer(t testing.TB) *server {
	descriptor := must(proto.Marshal(protodesc.ToFileDescriptorProto(apipb.File_google_protobuf_api_proto)))
	schemas := map[string]sr.Schema{
		"/schemas/ids/1": {Schema: firstAvro},
		"/schemas/ids/2": {
			Schema: laterAvro, References: []sr.SchemaReference{{Name: "geo.Address", Subject: "a", Version: 1}},
		},
		"/schemas/ids/3": {
			Schema: orderProto, Type: sr.TypeProtobuf,
			References: []sr.SchemaReference{{Name: "geo/address.proto", Subject: "p", Version: 1}},
		},
		"/schemas/ids/4":         {Schema: base64.StdEncoding.EncodeToString(descriptor), Type: sr.TypeProtobuf},
		"/schemas/ids/5":         {Schema: "{}", Type: sr.TypeJSON},
		"/schemas/ids/6":         {Schema: priceProto, Type: sr.TypeProtobuf},
		"/subjects/a/versions/1": {Schema: addressAvro},
		"/subjects/p/versions/1": {Schema: addressProto, Type: sr.TypeProtobuf},
	}
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		_, password, _ := r.BasicAuth()
		switch schema, known := schemas[r.URL.Path]; {
		case s.down.Load() || password != "hunter2":
			http.Error(w, "not here", http.StatusNotFound)
		case !known:
			http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
		default:
			assert.NoError(t, json.NewEncoder(w).Encode(schema))
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) format() source.Format {
	return must(registry.Format(registry.Config{URL: strings.Replace(s.URL, "//", "//ann:hunter2@", 1)}))
}

type message struct {
	Topic     string `arrow:"topic"`
	Partition int32  `arrow:"partition"`
	Offset    int64  `arrow:"offset"`
	Payload   []byte `arrow:"payload"`
}

func framed(id uint32, body ...byte) message {
	header := binary.BigEndian.AppendUint32([]byte{0}, id)
	return message{Topic: "orders", Offset: int64(id), Payload: append(header, body...)}
}

type address struct {
	City string `arrow:"city"`
}

type order struct {
	ID    int64            `arrow:"id"`
	Note  *string          `arrow:"note"`
	At    *time.Time       `arrow:"at"`
	Total *decimal.Decimal `arrow:"total,decimal(9,2)"`
	Tags  []string         `arrow:"tags"`
	To    *address         `arrow:"to"`
}

var noon = time.Date(2026, 6, 3, 12, 0, 0, 0, time.UTC)

func laterOrder() message {
	var cache avro.SchemaCache
	must(cache.Parse(addressAvro))
	return framed(2, must(must(cache.Parse(laterAvro)).Encode(map[string]any{
		"id": 2, "note": `a "note"`, "at": noon, "total": decimal.New(-1250, -2).Rat(), "tags": []string{"x", "é\n"},
		"to": map[string]any{"city": "Oslo"}, "extra": true,
	}))...)
}

func field(number protowire.Number, contents []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), contents)
}

func TestEachRecordIsReadByItsOwnSchema(t *testing.T) {
	s := newServer(t)
	secondMessage := []byte{2, 2}
	seconds := protowire.AppendVarint([]byte{8}, uint64(noon.Unix()))
	inProtobuf := append(append(secondMessage, field(3, seconds)...), field(4, field(1, []byte("Lima")))...)
	decoder := must(source.NewDecoderOf[order](source.DecoderConfig{Format: s.format()}))
	got := medalliontest.Process[order](t, decoder,
		framed(1, 2), laterOrder(), framed(3, inProtobuf...), framed(5, []byte(`{"id":5}`)...), framed(1, 12))
	medalliontest.AssertRows(t, got,
		order{ID: 1}, order{ID: 5}, order{ID: 6},
		order{2, new(`a "note"`), &noon, new(decimal.New(-1250, -2)), []string{"x", "é\n"}, &address{"Oslo"}},
		order{At: &noon, To: &address{"Lima"}})
	assert.EqualValues(t, 6, s.requests.Load())
}

func TestADecimalInProtobuf(t *testing.T) {
	total := append(field(1, []byte{0x04, 0xD2}), 3<<3, 2) // 1234, and a scale of 2
	decoder := must(source.NewDecoderOf[order](source.DecoderConfig{Format: newServer(t).format()}))
	got := medalliontest.Process[order](t, decoder, framed(6, append([]byte{0}, field(2, total)...)...))
	medalliontest.AssertRows(t, got, order{Total: new(decimal.New(1234, -2))})
}

func TestTextAndBytesAreNotTakenForEachOther(t *testing.T) {
	type swapped struct {
		Note  []byte   `arrow:"note"`
		Marks []string `arrow:"marks"`
	}
	decoder := must(source.NewDecoderOf[swapped](source.DecoderConfig{Format: newServer(t).format()}))
	for want, m := range map[string]message{
		`column "note" holds bytes`: laterOrder(),
		`column "marks" holds text`: framed(6, append([]byte{0}, field(3, []byte("abcd"))...)...),
	} {
		_, err := decoder.Process(medalliontest.Context(t), medalliontest.Batch(t, m))
		assert.ErrorContains(t, err, want)
	}
}

func TestASchemaMayBeADescriptor(t *testing.T) {
	type api struct {
		Name    string `arrow:"name"`
		Version string `arrow:"version"`
	}
	body := append([]byte{0}, must(proto.Marshal(&apipb.Api{Name: "lake"}))...)
	decoder := must(source.NewDecoderOf[api](source.DecoderConfig{Format: newServer(t).format()}))
	assert.Equal(t, []api{{Name: "lake"}}, medalliontest.Process[api](t, decoder, framed(4, body...)))
}

func stageOn(ctx context.Context, l *lake.Lake, format source.Format) (s pipeline.Stage, err error) {
	bronze, err := lake.EnsureTableOf[message](ctx, l, "bronze.orders", lake.TableConfig{})
	if err != nil {
		return s, err
	}
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, l, "silver.letters", lake.TableConfig{})
	if err != nil {
		return s, err
	}
	s = pipeline.Stage{
		Name:        "decode",
		Source:      must(source.NewTable(source.TableConfig{Table: bronze, Reader: "r"})),
		Steps:       []medallion.Step{must(source.NewDecoderOf[order](source.DecoderConfig{Format: format}))},
		DeadLetters: must(deadletter.New(deadletter.Config{Sink: deadletter.Table(letters), Stage: "decode"})),
	}
	s.Target, err = lake.EnsureTableOf[order](ctx, l, "silver.orders", lake.TableConfig{})
	return s, err
}

func TestARegistryThatIsDownFailsTheRunAndAMissingSchemaIsADeadLetter(t *testing.T) {
	ctx, l, s := medalliontest.Context(t), medalliontest.Lake(t), newServer(t)
	bad := []message{framed(9, 2), framed(1), framed(3, 2, 18), {Topic: "orders", Payload: []byte("plain")}}
	medalliontest.Table(t, l, "bronze.orders", lake.TableConfig{}, append(bad, laterOrder())...)
	stage := must(stageOn(ctx, l, s.format()))

	s.down.Store(true)
	_, err := stage.Run(ctx)
	require.ErrorContains(t, err, "the schema registry cannot be asked")
	assert.NotContains(t, err.Error(), "hunter2")

	s.down.Store(false)
	want := medallion.Stats{Read: 5, Inserted: 1, DeadLetters: 4, Unknown: map[string]int64{"extra": 1}}
	assert.Equal(t, want, must(stage.Run(ctx)))
	letters := map[string]deadletter.Letter{}
	for _, letter := range medalliontest.Rows[deadletter.Letter](t, must(l.Table(ctx, "silver.letters"))) {
		letters[letter.Origin] = letter
	}
	for _, m := range bad {
		assert.Equal(t, m.Payload, letters[fmt.Sprint("orders/0:", m.Offset)].Payload)
	}
	assert.Equal(t, "schema 9: the registry does not have it, or one that it refers to", letters["orders/0:9"].Reason)
}

func TestDecodingSurvivesEveryFault(t *testing.T) {
	format := newServer(t).format()
	run := func(ctx context.Context, l *lake.Lake, _ int) error {
		stage, err := stageOn(ctx, l, format)
		if err != nil {
			return err
		}
		bronze, err := l.Table(ctx, "bronze.orders")
		if err != nil {
			return err
		}
		stored, err := lake.ReadStructs[message](ctx, bronze, lake.Query{})
		if err == nil && len(stored) == 0 {
			_, err = lake.AppendStructs(ctx, bronze, []message{framed(1, 2), framed(9)})
		}
		if err == nil {
			_, err = stage.Run(ctx)
		}
		return err
	}
	ignore := []string{"rejected_at", "history", "trace"}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Run: run, Parallel: true, Ignore: ignore})
}

func FuzzRecordsGiveARowOrAReason(f *testing.F) {
	f.Add(laterOrder().Payload)
	f.Add(framed(3, 2, 2, 8, 1).Payload)
	f.Add(framed(2, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1).Payload)
	decoder := must(source.NewDecoderOf[order](source.DecoderConfig{Format: newServer(f).format()}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		out, err := decoder.Process(medalliontest.Context(t), medalliontest.Batch(t, message{Payload: payload}))
		if err == nil {
			defer out.Release()
			require.Len(t, must(medallion.ToStructs[order](out)), 1)
		}
	})
}
