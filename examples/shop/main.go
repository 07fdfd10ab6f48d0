// Command shop turns a marketplace's feed into joined order lines and their rollups, which
// follow every update and delete. Copy it to start a pipeline of your own.
package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/shopspring/decimal"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
)

func main() { flow.Main(declare) }

func declare() flow.Config {
	byDay := flow.Options{SortBy: []string{"day"}}
	tables := []flow.Table{
		flow.Files("bronze.orders", "orders"),
		flow.Files("bronze.customers", "customers"),
		flow.Files("bronze.products", "products"),
		flow.Merge[Order]("silver.orders", "bronze.orders", merge.Config{
			Key:     []string{"order_id"},
			Version: []string{"version"},
			Deletes: merge.Deletes{Column: "deleted", Tombstones: true},
		}),
		flow.Merge[Customer]("silver.customers", "bronze.customers", merge.Config{
			Key:     []string{"customer_id"},
			Version: []string{"updated_at"},
			History: merge.History{ValidTo: "valid_to"},
		}),
		flow.Merge[Product]("silver.products", "bronze.products", merge.Config{
			Key:     []string{"sku"},
			Version: []string{"updated_at"},
		}),
		flow.Derive[Line]("silver.order_lines", []string{"order_id"}, derive.Structs(orderLines),
			flow.Input{Table: "silver.orders"},
			flow.Input{Table: "silver.customers", Join: "orders", On: []string{"customer_id"}},
			flow.Input{Table: "silver.products", Join: "orders", On: []string{"sku"}, Equals: []string{"items.sku"}},
		).With(byDay),
		flow.Rollup[Revenue]("gold.revenue_daily", "silver.order_lines", flow.Aggregates{
			"lines":      derive.CountRows(),
			"revenue":    derive.Sum("amount"),
			"max_amount": derive.Max("amount"),
		}),
		flow.Rollup[Lifetime]("gold.customer_lifetime", "silver.order_lines", flow.Aggregates{
			"orders":    derive.CountDistinct("order_id"),
			"revenue":   derive.Sum("amount"),
			"first_day": derive.Min("day"),
		}),
		flow.Rollup[Sales]("gold.product_sales", "silver.order_lines", flow.Aggregates{
			"revenue": derive.Sum("amount"),
		}).With(byDay),
		flow.Derive[Top]("gold.top_products", []string{"day"}, derive.Structs(topProducts),
			flow.Input{Table: "gold.product_sales", Name: "sales"}),
	}
	return flow.Config{
		Tables:      tables,
		Properties:  map[string]string{"write.parquet.page-row-limit": "2048"}, // for quick reads by key
		Maintenance: maintenance.Policy{Expire: maintenance.ExpireConfig{OlderThan: 48 * time.Hour}},
		Parallel:    3,
		Demo:        demo,
	}
}

// Order is an order's highest version. A deleted one stays, so that no older one revives it.
type Order struct {
	ID         string     `arrow:"order_id"`
	Version    int64      `arrow:"version"`
	Deleted    *bool      `arrow:"deleted"`
	CustomerID *string    `arrow:"customer_id"`
	PlacedAt   *time.Time `arrow:"placed_at"`
	Items      []Item     `arrow:"items"`
}

// Item is so many of one product.
type Item struct {
	SKU   string          `arrow:"sku"`
	Qty   int64           `arrow:"qty"`
	Price decimal.Decimal `arrow:"price,decimal(12,2)"`
}

// Customer says where a customer lived for some time. The merge fills in its end.
type Customer struct {
	ID        string     `arrow:"customer_id"`
	Country   *string    `arrow:"country"`
	UpdatedAt time.Time  `arrow:"updated_at"`
	ValidTo   *time.Time `arrow:"valid_to"`
}

// Product is a product as it is now.
type Product struct {
	SKU       string    `arrow:"sku"`
	Category  *string   `arrow:"category"`
	UpdatedAt time.Time `arrow:"updated_at"`
}

// Line is one item of an order.
type Line struct {
	OrderID    string          `arrow:"order_id"`
	Line       int             `arrow:"line"`
	Day        *time.Time      `arrow:"day,date32"`
	CustomerID *string         `arrow:"customer_id"`
	SKU        string          `arrow:"sku"`
	Amount     decimal.Decimal `arrow:"amount,decimal(18,2)"`
	Country    *string         `arrow:"country"`
	Category   *string         `arrow:"category"`
}

// Revenue is a day's takings in one country and category.
type Revenue struct {
	Day       *time.Time      `arrow:"day,date32"`
	Country   *string         `arrow:"country"`
	Category  *string         `arrow:"category"`
	Lines     int64           `arrow:"lines"`
	Revenue   decimal.Decimal `arrow:"revenue,decimal(18,2)"`
	MaxAmount decimal.Decimal `arrow:"max_amount,decimal(18,2)"`
}

// Lifetime is all that a customer has ordered.
type Lifetime struct {
	CustomerID *string         `arrow:"customer_id"`
	Orders     int64           `arrow:"orders"`
	Revenue    decimal.Decimal `arrow:"revenue,decimal(18,2)"`
	FirstDay   *time.Time      `arrow:"first_day,date32"`
}

// Sales is a day's takings for one product. A Num is quicker to read than a Decimal.
type Sales struct {
	Day     *time.Time     `arrow:"day,date32"`
	SKU     string         `arrow:"sku"`
	Revenue decimal128.Num `arrow:"revenue,decimal(18,2)"`
}

// Top is one of a day's three best products.
type Top struct {
	Rank int `arrow:"rank"`
	Sales
}

// lineInputs is some orders, with the customers and products that they name.
type lineInputs struct {
	Orders    []Order
	Customers []Customer
	Products  []Product
}

// orderLines gives each item its customer's country at the time, and its category now.
func orderLines(_ context.Context, in lineInputs) (lines []Line, _ error) {
	histories := map[string][]Customer{}
	for _, c := range in.Customers {
		histories[c.ID] = append(histories[c.ID], c)
	}
	categories := map[string]*string{}
	for _, p := range in.Products {
		categories[p.SKU] = p.Category
	}
	for _, o := range in.Orders {
		if o.Deleted != nil && *o.Deleted {
			continue
		}
		line := Line{OrderID: o.ID, Day: o.PlacedAt, CustomerID: o.CustomerID}
		if o.CustomerID != nil && o.PlacedAt != nil {
			line.Country = countryAt(histories[*o.CustomerID], *o.PlacedAt)
		}
		for _, item := range o.Items {
			line.Line++
			line.SKU, line.Category = item.SKU, categories[item.SKU]
			line.Amount = item.Price.Mul(decimal.NewFromInt(item.Qty))
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func countryAt(history []Customer, at time.Time) *string {
	for _, c := range history {
		if !at.Before(c.UpdatedAt) && (c.ValidTo == nil || at.Before(*c.ValidTo)) {
			return c.Country
		}
	}
	return nil
}

// topProducts ranks each day's three best. A tie goes to the lower SKU.
func topProducts(_ context.Context, in struct{ Sales []Sales }) (top []Top, _ error) {
	best := map[time.Time][]Sales{}
	for _, s := range in.Sales {
		day := *cmp.Or(s.Day, &time.Time{})
		three := best[day]
		if len(three) == 3 && better(s, three[2]) > 0 {
			continue
		}
		three = append(three, s)
		slices.SortFunc(three, better)
		best[day] = three[:min(len(three), 3)]
	}
	for _, three := range best {
		for i, s := range three {
			top = append(top, Top{Rank: i + 1, Sales: s})
		}
	}
	return top, nil
}

func better(a, b Sales) int { return cmp.Or(b.Revenue.Cmp(a.Revenue), cmp.Compare(a.SKU, b.SKU)) }
