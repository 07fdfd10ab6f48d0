package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

// lineInputs is some orders, with the customers and products that they name.
type lineInputs struct {
	Orders    []Order
	Customers []Stay
	Products  []Product
}

// orderLines gives each item its customer's country at the time, and its category now.
func orderLines(_ context.Context, in lineInputs) (lines []Line, _ error) {
	histories := map[string][]Stay{}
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

func countryAt(history []Stay, at time.Time) *string {
	for _, c := range history {
		if !at.Before(c.UpdatedAt) && (c.ValidTo == nil || at.Before(*c.ValidTo)) {
			return c.Country
		}
	}
	return nil
}

// topProducts ranks each day's three best. A tie goes to the lower SKU.
func topProducts(_ context.Context, in struct{ Sales []Sales }) (top []Top, _ error) {
	best := map[int64][]Sales{}
	for _, s := range in.Sales {
		day := cmp.Or(s.Day, &noDay).Unix()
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

var noDay time.Time

func better(a, b Sales) int { return cmp.Or(b.Revenue.Cmp(a.Revenue), cmp.Compare(a.SKU, b.SKU)) }
