package medalliontest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

type (
	payment struct {
		Amount int64 `arrow:"amount"`
	}
	takings struct {
		Total *int64 `arrow:"total"`
	}
)

func payments(t testing.TB) *medalliontest.Flow {
	return medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{
		flow.Files("bronze.payments", "nowhere"),
		flow.Append[payment]("silver.payments", "bronze.payments"),
		flow.Rollup[takings]("gold.takings", "silver.payments", flow.Aggregates{"total": derive.Sum("amount")}),
		flow.Existing[payment]("other.payments"),
	}})
}

func TestAFlowTakesEachKindOfRowOnce(t *testing.T) {
	f := payments(t)
	medalliontest.Feed(f, "bronze.payments", payment{1})
	medalliontest.Feed(f, "bronze.payments", `{"amount":20}`, `{"amount":"lots"}`)
	medalliontest.Feed(f, "other.payments", payment{4})
	f.Run()
	medalliontest.Feed(f, "bronze.payments", source.Record{Header: "amount", Payload: []byte("300")})
	f.Run()
	medalliontest.AssertTable(t, f.Table("gold.takings"), takings{new(int64(321))})
	medalliontest.AssertTable(t, f.Table("other.payments"), payment{4})
	f.AssertRejected("silver.payments", "lots", "amount")
}

func TestALetterCountsOnlyForItsOwnTable(t *testing.T) {
	type anything struct {
		Amount string `arrow:"amount"`
	}
	shared := flow.Options{DeadLetters: "bad.records"}
	assert.Contains(t, failures(t, func(t testing.TB) {
		f := medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{
			flow.Files("bronze.payments", "nowhere"),
			flow.Append[payment]("silver.payments", "bronze.payments").With(shared),
			flow.Append[anything]("silver.texts", "bronze.payments").With(shared),
		}})
		medalliontest.Feed(f, "bronze.payments", `{"amount":"lots"}`)
		f.Run()
		f.AssertRejected("silver.payments", "lots", "")
		f.AssertRejected("silver.texts", "lots", "")
	}), `"silver.texts" has not rejected`)
}

func TestAFlowsAssertionsCanFail(t *testing.T) {
	for want, test := range map[string]func(f *medalliontest.Flow){
		`"{\"amount\":\"lots\"}": column`: func(f *medalliontest.Flow) { f.AssertRejected("silver.payments", "few", "") },
		`for a reason with "negative"`: func(f *medalliontest.Flow) {
			f.AssertRejected("silver.payments", "", "negative")
		},
		"no dead letters":        func(f *medalliontest.Flow) { f.AssertRejected("gold.takings", "", "") },
		`no table "gold.taking"`: func(f *medalliontest.Flow) { f.Table("gold.taking") },
		"is not declared by":     func(f *medalliontest.Flow) { medalliontest.Feed(f, "silver.payments", "{}") },
		"none of the declared":   func(f *medalliontest.Flow) { f.Run(flow.Request{Only: []string{"x"}}) },
	} {
		assert.Contains(t, failures(t, func(t testing.TB) {
			f := payments(t)
			medalliontest.Feed(f, "bronze.payments", `{"amount":"lots"}`)
			f.Run()
			test(f)
		}), want)
	}
}
