package flow_test

import (
	"testing"

	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func TestADeleteNeedsOnlyItsKeyVersionAndMarker(t *testing.T) {
	for marker, value := range map[string]any{`true`: nil, `"D"`: "D", `3`: 3} {
		cfg := latest
		cfg.Deletes = merge.Deletes{Column: "op", Value: value}
		orders := flow.Merge[Order]("silver.orders", "bronze.orders", cfg)
		f := medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{bronze, orders}})
		medalliontest.Feed(f, "bronze.orders", Order{1, "DE", 1, 1}, Order{2, "DE", 2, 1})
		f.Run()
		medalliontest.Feed(f, "bronze.orders", `{"id":1,"version":2,"op":`+marker+`}`, `{"id":2,"version":2}`)
		f.Run()
		medalliontest.AssertTable(t, f.Table("silver.orders"), Order{2, "DE", 2, 1})
		f.AssertRejected("silver.orders", `"id":2`, "country")
	}
}

func TestAStructTakesItsOwnColumnsOfATypedTable(t *testing.T) {
	type Amount struct {
		Amount int64 `arrow:"amount"`
	}
	f := medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{
		flow.Existing[Order]("other.orders"),
		flow.Append[Amount]("silver.amounts", "other.orders"),
	}})
	medalliontest.Feed(f, "other.orders", Order{1, "DE", 5, 1})
	f.Run()
	medalliontest.AssertTable(t, f.Table("silver.amounts"), Amount{5})
}

func TestARecordMayHaveAFieldNamedPayload(t *testing.T) {
	type Message struct {
		ID      int64  `arrow:"id"`
		Payload string `arrow:"payload"`
	}
	f := medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{
		flow.Files("bronze.messages", "."),
		flow.Append[Message]("silver.messages", "bronze.messages"),
	}})
	medalliontest.Feed(f, "bronze.messages", Message{1, "hello"})
	f.Run()
	medalliontest.AssertTable(t, f.Table("silver.messages"), Message{1, "hello"})
}
