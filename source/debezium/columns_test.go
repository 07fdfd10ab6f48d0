package debezium_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
	"github.com/medallion/medallion/source/registry"
)

// put sends a row of any columns, with a schema unless fields is nil.
func (s *site) put(op string, fields []object, row object) {
	s.begin()
	envelope := s.envelope(op, nil, row, "false")
	if fields != nil {
		envelope = withSchema(fields, envelope)
	}
	s.send(kafka.Record{Topic: topic, Payload: envelope})
}

// shown returns some columns' types, and then their rows in order.
func (s *site) shown(columns ...string) []string {
	r := must(s.cfg.Target.Read(s.ctx, lake.Query{Columns: columns}))
	defer r.Release()
	var types, rows []string
	for _, f := range r.Schema().Fields() {
		types = append(types, f.Type.Name())
	}
	for r.Next() {
		for row := range int(r.RecordBatch().NumRows()) {
			rows = append(rows, string(batch.RowJSON(r.RecordBatch(), row)))
		}
	}
	slices.Sort(rows)
	return append([]string{fmt.Sprint(types)}, rows...)
}

var (
	typedRow = object{
		"id": 1, "price": "+y4=", "exact": object{"scale": 3, "value": "MDk="}, "day": 20607,
		"millis": 1780473600123, "micros": 1780473600123456, "zoned": "2026-06-03T08:00:00.5Z", "bytes": "AQI=",
	}
	typedColumns = []string{"price", "exact", "day", "millis", "micros", "zoned", "bytes"}
	typedShown   = []string{
		"[decimal utf8 date32 timestamp timestamp timestamp binary]",
		`{"price":"-12.34","exact":"12.345","day":"2026-06-03","millis":"2026-06-03T08:00:00.123",` +
			`"micros":"2026-06-03T08:00:00.123456","zoned":"2026-06-03T08:00:00.5Z","bytes":"AQI="}`,
	}
)

func TestSchemasOrTypesSayWhatValuesMean(t *testing.T) {
	named := func(field, kind, name string) object { return object{"field": field, "type": kind, "name": name} }
	price := named("price", "bytes", "org.apache.kafka.connect.data.Decimal")
	price["parameters"] = object{"scale": "2", "connect.decimal.precision": "10"}
	s := newSite[keyOnly](t, newConnector(false), debezium.Config{})
	s.put("c", []object{
		{"field": "id", "type": "int32"}, price, named("exact", "struct", "io.debezium.data.VariableScaleDecimal"),
		named("day", "int32", "io.debezium.time.Date"), named("millis", "int64", "io.debezium.time.Timestamp"),
		named("micros", "int64", "io.debezium.time.MicroTimestamp"),
		named("zoned", "string", "io.debezium.time.ZonedTimestamp"), {"field": "bytes", "type": "bytes"},
	}, typedRow)
	s.run()
	assert.Equal(t, typedShown, s.shown(typedColumns...))

	s = newSite[keyOnly](t, newConnector(false), debezium.Config{Types: map[string]string{
		"price": "NUMERIC(10, 2)", "exact": "numeric", "day": "date", "millis": "timestamp(3)", "micros": "timestamp",
		"zoned": "timestamptz", "bytes": "bytea",
	}})
	s.put("c", nil, typedRow)
	s.run()
	assert.Equal(t, typedShown, s.shown(typedColumns...))
}

func TestAValueThatEventsLeaveOpenNamesTheSetting(t *testing.T) {
	type priced struct {
		ID    int64           `arrow:"id"`
		Price decimal.Decimal `arrow:"price,decimal(10,2)"`
	}
	s := newSite[priced](t, newConnector(false), debezium.Config{})
	s.put("c", nil, object{"id": 1, "price": "1234"})
	s.deliver()
	_, err := s.stage().Run(s.ctx)
	require.ErrorContains(t, err, `column "price" is a decimal whose scale is needed`)
	require.ErrorContains(t, err, "value.converter.schemas.enable=true")

	s.cfg.Types = map[string]string{"price": "text"}
	s.run()
	assert.Equal(t, `{"price":"1234.00"}`, s.shown("price")[1])
}

func TestTheTargetFollowsANewColumnAndABigint(t *testing.T) {
	type narrow struct {
		ID    int64 `arrow:"id"`
		Stock int32 `arrow:"stock"`
	}
	for _, schemas := range []bool{false, true} {
		fields := func(stock string, more ...object) []object {
			if !schemas {
				return nil
			}
			return append([]object{{"field": "id", "type": "int64"}, {"field": "stock", "type": stock}}, more...)
		}
		s := newSite[narrow](t, newConnector(false), debezium.Config{History: schemas})
		s.put("c", fields("int32"), object{"id": 1, "stock": 5})
		s.run()
		s.put("c", fields("int32"), object{"id": 2, "stock": 6})
		s.put("c", fields("int64", object{"field": "tag", "type": "string"}), object{"id": 3, "stock": 1 << 40, "tag": "new"})
		assert.EqualValues(t, 2, s.run().Inserted)
		assert.Equal(t, []string{
			"[int64 utf8]", `{"stock":1099511627776,"tag":"new"}`, `{"stock":5,"tag":null}`, `{"stock":6,"tag":null}`,
		}, s.shown("stock", "tag"))
	}
}

func TestTextIsNotChangedToFitAnEarlierType(t *testing.T) {
	for _, schemas := range []bool{false, true} {
		fields := func(zip, flag string) []object {
			if !schemas {
				return nil
			}
			return []object{{"field": "id", "type": "int64"}, {"field": "zip", "type": zip}, {"field": "flag", "type": flag}}
		}
		s := newSite[keyOnly](t, newConnector(false), debezium.Config{})
		s.put("c", fields("int32", "boolean"), object{"id": 1, "zip": -1234, "flag": true})
		s.put("c", fields("string", "string"), object{"id": 2, "zip": "01234"})
		s.put("c", fields("string", "string"), object{"id": 3, "flag": "n"})
		assert.EqualValues(t, 2, s.run().DeadLetters)
		assert.Contains(t, s.waiting()[0].Reason, "is text")
	}
}

func TestAPlaceholderNeverBecomesAValue(t *testing.T) {
	s := newSite[keyOnly](t, newConnector(false), debezium.Config{})
	s.put("x", nil, object{"id": 1, "blob": true})
	s.put("c", nil, object{"id": 1, "blob": []byte("large")})
	s.put("u", nil, object{"id": 1, "blob": []byte(placeholder)})
	s.put("u", nil, object{"id": 1, "renamed": placeholder})
	assert.EqualValues(t, 2, s.run().DeadLetters)
	assert.Equal(t, []string{"[utf8]", `{"blob":"bGFyZ2U="}`}, s.shown("blob"))
}

func TestAnArrayThatComesAsNullIsNotLost(t *testing.T) {
	fields := []object{
		{"field": "id", "type": "int64"},
		{"field": "v", "type": "array", "items": object{"type": "double"}},
	}
	s := newSite[keyOnly](t, newConnector(false), debezium.Config{})
	s.put("c", fields, object{"id": 1, "v": make([]float64, 500)})
	s.put("c", fields, object{"id": 2, "v": []float64{1}})
	s.put("u", fields, object{"id": 1, "v": nil})
	s.put("u", fields, object{"id": 2, "v": nil})
	assert.EqualValues(t, 1, s.run().DeadLetters)
	assert.Contains(t, s.waiting()[0].Reason, "REPLICA IDENTITY FULL")
	assert.Equal(t, `{"id":2,"v":null}`, s.shown("id", "v")[2])
}

func TestBadEventsAreDeadLettersWithTheirOrigin(t *testing.T) {
	s := newSite[note](t, newConnector(false), debezium.Config{})
	for _, payload := range []string{`{"id":1}`, `{"op":`, `{"schema":{},"payload":{}}`, `{"schema":`, "\x00"} {
		s.send(kafka.Record{Topic: topic, Payload: []byte(payload)})
	}
	s.put("c", nil, object{"id": nil, "title": "a", "body": "b"})
	s.put("c", nil, object{"id": 1, "body": "b"})
	s.put("c", nil, object{"id": "x", "title": "a", "body": "b"})
	s.insert(note{3, "a", "b"})
	assert.EqualValues(t, 8, s.run().DeadLetters)
	assert.Equal(t, s.notes(), s.current())
	for _, letter := range s.waiting() {
		var offset int
		must(fmt.Sscanf(letter.Origin, topic+"/0:%d", &offset))
		assert.Equal(t, s.log[0][offset].Payload, letter.Payload)
	}
}

func TestABadEnvelopeWidensNothingAndNamesItsOwnFault(t *testing.T) {
	type narrow struct {
		ID int32 `arrow:"id"`
	}
	const event = `{"op":%q,"before":{"id":5000000000},"after":{"id":5000000000},` +
		`"source":{"connector":"postgresql","ts_ms":1,"lsn":%s},%s}`
	for _, c := range []struct{ op, lsn, times, want string }{
		{"d", "null", `"ts_ms":1`, "lacks source.lsn"},
		{"c", "null", `"ts_ms":1`, "lacks source.lsn"},
		{"c", "1", `"ts_ms":-1`, "1970 to 9999"},
		{"c", "1", `"ts_ms":9223372036854775807`, "1970 to 9999"},
		{"c", "1", `"ts_ms":1,"ts_us":253402300800000000`, "1970 to 9999"},
	} {
		s := newSite[narrow](t, newConnector(false), debezium.Config{})
		s.send(kafka.Record{Topic: topic, Payload: fmt.Appendf(nil, event, c.op, c.lsn, c.times)})
		require.EqualValues(t, 1, s.run().DeadLetters)
		assert.Contains(t, s.waiting()[0].Reason, c.want)
		assert.Equal(t, []string{"[int32]"}, s.shown("id"))
	}
}

const envelopeInAvro = `{"type":"record","name":"Envelope","namespace":"shop.public.notes","fields":[
	{"name":"before","type":["null",{"type":"record","name":"Value","fields":[
		{"name":"id","type":"long"},
		{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}]},
		{"name":"day","type":["null",{"type":"int","connect.name":"io.debezium.time.Date"}]}]}]},
	{"name":"after","type":["null","Value"]},
	{"name":"source","type":{"type":"record","name":"Source","fields":[
		{"name":"connector","type":"string"},{"name":"lsn","type":["null","long"]},{"name":"ts_ms","type":"long"}]}},
	{"name":"op","type":"string"},{"name":"ts_ms","type":["null","long"]}]}`

func TestEventsInAvro(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"schema":%q}`, envelopeInAvro)
	}))
	defer server.Close()
	s := newSite[keyOnly](t, newConnector(false), debezium.Config{})
	event := func(op string, lsn int64, before, after any) {
		payload := must(avro.MustParse(envelopeInAvro).AppendEncode([]byte{0, 0, 0, 0, 1}, object{
			"op": op, "before": before, "after": after, "ts_ms": lsn,
			"source": object{"connector": "postgresql", "lsn": lsn, "ts_ms": lsn},
		}))
		s.send(kafka.Record{Topic: topic, Payload: payload})
	}
	event("c", 1, nil, object{"id": 1, "price": decimal.New(-1234, -2).Rat(), "day": 20607})
	event("c", 2, nil, object{"id": 2, "price": nil, "day": nil})
	event("d", 3, object{"id": 2, "price": nil, "day": nil}, nil)
	s.deliver()
	_, err := s.stage().Run(s.ctx)
	require.ErrorContains(t, err, "set Format")

	s.cfg.Format = must(registry.Format(registry.Config{URL: server.URL}))
	s.run()
	assert.Equal(t, []string{"[decimal date32]", `{"price":"-12.34","day":"2026-06-03"}`}, s.shown("price", "day"))
}
