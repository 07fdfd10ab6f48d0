package medallion_test

import (
	"strings"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

type invoice struct {
	Total    decimal.Decimal   `arrow:"total,decimal(38,2)"`
	Discount *decimal.Decimal  `arrow:"discount,decimal(5,4)"`
	Parts    []decimal.Decimal `arrow:"parts,decimal(9,2)"`
}

func TestMoneyKeepsItsValueThroughATable(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table[invoice](t, medalliontest.Lake(t), "shop.invoices", lake.TableConfig{})
	texts := []string{"12.5", "-0.01", "0", "3e4", "-" + strings.Repeat("9", 36) + ".99", "7." + strings.Repeat("0", 60)}
	for _, text := range texts {
		total := decimal.RequireFromString(text)
		discount := decimal.New(125, -3)
		_, err := lake.AppendStructs(ctx, table, []invoice{{total, &discount, []decimal.Decimal{{}, decimal.New(5, 0)}}})
		require.NoError(t, err, text)

		got, err := lake.ReadStructs[invoice](ctx, table, lake.Query{Where: lake.Equal("total", total)})
		require.NoError(t, err)
		require.Len(t, got, 1, text)
		assert.Equal(t, total.String(), got[0].Total.String())
		assert.Equal(t, "0.125", got[0].Discount.String())
		assert.Equal(t, "5", got[0].Parts[1].String())
	}
}

func TestMoneyIsNeverRoundedAndNeverOverflows(t *testing.T) {
	for _, text := range []string{"0.005", "1e36", "1e9000", "1e-9000", "1." + strings.Repeat("3", 50)} {
		_, err := medallion.FromStructs(medalliontest.Context(t), []invoice{{Total: decimal.RequireFromString(text)}})
		require.ErrorContains(t, err, `column "total"`, text)
		assert.ErrorContains(t, err, "does not fit decimal(38, 2)")
	}
}

func TestMoneyNeedsItsScale(t *testing.T) {
	_, err := medallion.SchemaOf[struct{ Price decimal.Decimal }]()
	assert.ErrorContains(t, err, "such as decimal(18,2)")
	_, err = medallion.SchemaOf[struct{ Price decimal.NullDecimal }]()
	assert.ErrorContains(t, err, "use a *decimal.Decimal")
}
