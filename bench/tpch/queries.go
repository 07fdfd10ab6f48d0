package main

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/shopspring/decimal"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
)

// one is 1.00, in the scale of a discount or a tax.
var one = decimal128.FromI64(100)

type price struct {
	Extended decimal128.Num `arrow:"l_extendedprice,decimal(15,2)"`
	Discount decimal128.Num `arrow:"l_discount,decimal(15,2)"`
}

// discounted has four digits after the point.
func (p price) discounted() decimal128.Num { return p.Extended.Mul(one.Sub(p.Discount)) }

type taxedPrice struct {
	price
	Tax decimal128.Num `arrow:"l_tax,decimal(15,2)"`
}

type charges struct {
	Discounted decimal128.Num `arrow:"disc_price,decimal(38,4)"`
	Charge     decimal128.Num `arrow:"charge,decimal(38,6)"`
}

func charge(_ context.Context, p taxedPrice) (charges, error) {
	discounted := p.discounted()
	return charges{Discounted: discounted, Charge: discounted.Mul(one.Add(p.Tax))}, nil
}

// A summary is a row of query 1.
type summary struct {
	ReturnFlag  string          `arrow:"l_returnflag" json:"l_returnflag"`
	LineStatus  string          `arrow:"l_linestatus" json:"l_linestatus"`
	Quantity    decimal.Decimal `arrow:"sum_qty,decimal(38,2)" json:"sum_qty"`
	BasePrice   decimal.Decimal `arrow:"sum_base_price,decimal(38,2)" json:"sum_base_price"`
	Discounted  decimal.Decimal `arrow:"sum_disc_price,decimal(38,4)" json:"sum_disc_price"`
	Charge      decimal.Decimal `arrow:"sum_charge,decimal(38,6)" json:"sum_charge"`
	AvgQuantity float64         `arrow:"avg_qty" json:"avg_qty"`
	AvgPrice    float64         `arrow:"avg_price" json:"avg_price"`
	AvgDiscount float64         `arrow:"avg_disc" json:"avg_disc"`
	Count       int64           `arrow:"count_order" json:"count_order"`
}

func (s summary) compare(o summary) int {
	return cmp.Or(
		cmp.Compare(s.ReturnFlag, o.ReturnFlag),
		cmp.Compare(s.LineStatus, o.LineStatus),
		s.Quantity.Cmp(o.Quantity),
		s.BasePrice.Cmp(o.BasePrice),
		s.Discounted.Cmp(o.Discounted),
		s.Charge.Cmp(o.Charge),
		compareRounded(s.AvgQuantity, o.AvgQuantity),
		compareRounded(s.AvgPrice, o.AvgPrice),
		compareRounded(s.AvgDiscount, o.AvgDiscount),
		cmp.Compare(s.Count, o.Count),
	)
}

// compareRounded takes neighbouring doubles for equal, since DuckDB rounds a mean twice.
func compareRounded(a, b float64) int { return cmp.Compare(math.Nextafter(a, b), b) }

func pricingSummary(in inputs, target *lake.Table) (*derive.Table, error) {
	return derive.NewRollup(derive.RollupConfig{
		Source:      in["lineitem"],
		Where:       lake.Range("l_shipdate", nil, "1998-09-03"),
		Compute:     medallion.Map(charge),
		ComputeFrom: []string{"l_extendedprice", "l_discount", "l_tax"},
		By:          []string{"l_returnflag", "l_linestatus"},
		Aggregates: map[string]derive.Aggregate{
			"sum_qty":        derive.Sum("l_quantity"),
			"sum_base_price": derive.Sum("l_extendedprice"),
			"sum_disc_price": derive.Sum("disc_price"),
			"sum_charge":     derive.Sum("charge"),
			"avg_qty":        derive.Avg("l_quantity"),
			"avg_price":      derive.Avg("l_extendedprice"),
			"avg_disc":       derive.Avg("l_discount"),
			"count_order":    derive.CountRows(),
		},
		Target: target,
	})
}

// An unshipped is a row of query 3.
type unshipped struct {
	Order    int64           `arrow:"l_orderkey" json:"l_orderkey"`
	Revenue  decimal.Decimal `arrow:"revenue,decimal(38,4)" json:"revenue"`
	Date     time.Time       `arrow:"o_orderdate,date32" json:"o_orderdate"`
	Priority int32           `arrow:"o_shippriority" json:"o_shippriority"`
}

func (u unshipped) compare(o unshipped) int {
	return cmp.Or(
		cmp.Compare(u.Order, o.Order),
		u.Revenue.Cmp(o.Revenue),
		u.Date.Compare(o.Date),
		cmp.Compare(u.Priority, o.Priority),
	)
}

type shipping struct {
	Customer []struct {
		Key     int64  `arrow:"c_custkey"`
		Segment string `arrow:"c_mktsegment"`
	}
	Orders []struct {
		Key      int64     `arrow:"o_orderkey"`
		Customer int64     `arrow:"o_custkey"`
		Date     time.Time `arrow:"o_orderdate,date32"`
		Priority int32     `arrow:"o_shippriority"`
	}
	Lineitem []struct {
		price
		Order   int64     `arrow:"l_orderkey"`
		Shipped time.Time `arrow:"l_shipdate,date32"`
	}
}

var cutoff = time.Date(1995, 3, 15, 0, 0, 0, 0, time.UTC)

func unshippedOrders(_ context.Context, in shipping) (rows []unshipped, _ error) {
	builders := map[int64]bool{}
	for _, c := range in.Customer {
		builders[c.Key] = c.Segment == "BUILDING"
	}
	revenue := map[int64]decimal128.Num{}
	for _, l := range in.Lineitem {
		if l.Shipped.After(cutoff) {
			revenue[l.Order] = revenue[l.Order].Add(l.discounted())
		}
	}
	for _, o := range in.Orders {
		sum, open := revenue[o.Key]
		if open && o.Date.Before(cutoff) && builders[o.Customer] {
			rows = append(rows, unshipped{o.Key, decimal.NewFromBigInt(sum.BigInt(), -4), o.Date, o.Priority})
		}
	}
	return rows, nil
}

func shippingPriority(in inputs, target *lake.Table) (*derive.Table, error) {
	return derive.New(derive.Config{
		Target: target,
		Key:    []string{"l_orderkey"},
		Inputs: []derive.Input{
			{Table: in["lineitem"]},
			{Table: in["orders"], On: []string{"o_orderkey"}},
			{Table: in["customer"], Join: "orders", On: []string{"c_custkey"}, Equals: []string{"o_custkey"}},
		},
		Func: derive.Structs(unshippedOrders),
	})
}
