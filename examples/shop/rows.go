package main

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/shopspring/decimal"
)

// Order is the highest version of an order. A deleted one stays, with no other values,
// so that a late older version cannot bring it back.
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

// Customer says where a customer lives from some time on.
type Customer struct {
	ID        string    `arrow:"customer_id"`
	Country   *string   `arrow:"country"`
	UpdatedAt time.Time `arrow:"updated_at"`
}

// Stay is that with its end, which the merge keeps up to date.
type Stay struct {
	Customer
	ValidTo *time.Time `arrow:"valid_to"`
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

// Sales is a day's takings for one product. Many of these are read only to be compared,
// for which a decimal128.Num is several times quicker than a decimal.Decimal.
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
