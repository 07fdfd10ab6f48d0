package main

import (
	"fmt"
	"strings"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/source/kafka"
)

const topicName = "shop.public.events"

// envelope is an event without its schema, as Debezium 3.7 sends it.
const envelope = `{"before":null,"after":{"id":%d,"day":%d,"version":%d,"amount":%.2f,"text":%q},` +
	`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%[7]d,"snapshot":"false",` +
	`"db":"shop","sequence":"[\"%[6]d\",\"%[6]d\"]","ts_us":%[7]d000,"ts_ns":%[7]d000000,"schema":"public",` +
	`"table":"events","txId":%[6]d,"lsn":%[6]d,"xmin":null},"transaction":null,"op":%[8]q,"ts_ms":%[7]d}`

// schema is what the connector by default sends with each event, less its names and defaults.
var schema = func() string {
	row := declare("id:int64 day:int64 version:int64 amount:double text:string")
	return `{"type":"struct","fields":[` + strings.Join([]string{
		structOf("before", row),
		structOf("after", row),
		structOf("source", declare("version:string connector:string name:string ts_ms:int64 snapshot:string "+
			"db:string sequence:string ts_us:int64 ts_ns:int64 schema:string table:string txId:int64 lsn:int64 xmin:int64")),
		structOf("transaction", declare("id:string total_order:int64 data_collection_order:int64")),
		declare("op:string ts_ms:int64"),
	}, ",") + `],"optional":false}`
}()

// declare spells out a list of name:type.
func declare(list string) string {
	fields := strings.Fields(list)
	for i, field := range fields {
		name, kind, _ := strings.Cut(field, ":")
		fields[i] = fmt.Sprintf(`{"type":%q,"optional":true,"field":%q}`, kind, name)
	}
	return strings.Join(fields, ",")
}

func structOf(name, fields string) string {
	return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":true,"field":%q}`, fields, name)
}

func keysOf(rows int64) int64 { return (rows + 1) / 2 }

// records makes two events for each key.
func records(rows int64) []kafka.Record {
	all := make([]kafka.Record, rows)
	for n := range rows {
		e := events.New(n%keysOf(rows), n/keysOf(rows))
		op := []string{"c", "u"}[e.Version]
		payload := fmt.Appendf(nil, envelope, e.ID, e.Day, e.Version, e.Amount, e.Text, 1000+n, 1_780_000_000_000+n, op)
		all[n] = kafka.Record{Topic: topicName, Offset: n, Payload: payload}
	}
	return all
}
