package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	feedOrders    = 2000
	feedCustomers = 300
	feedProducts  = 50
	feedDays      = 10
)

func demo(dir string) error { return generate(dir, 0) }

// generate adds one round of a made-up feed to dir. Round 0 is the first load. Each later
// one adds, revises and deletes orders, and changes some customers and products.
func generate(dir string, round int) error {
	f := feed{Rand: rand.New(rand.NewPCG(7, uint64(round))), round: round}
	for name, text := range map[string]string{
		"orders/%03d.jsonl":  f.orders(),
		"customers/%03d.csv": f.changes("customer_id,country", "c", feedCustomers, "BR", "DE", "JP", "KR", "US"),
		"products/%03d.csv":  f.changes("sku,category", "p", feedProducts, "books", "garden", "toys"),
	} {
		path := filepath.Join(dir, fmt.Sprintf(name, round))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

type feed struct {
	*rand.Rand
	round int
}

func minute(n int) string {
	return time.Date(2026, time.March, 1, 0, n, 0, 0, time.UTC).Format(time.RFC3339)
}

func (f feed) anyTime() string { return minute(f.IntN(feedDays * 24 * 60)) }

// ids returns all that are known at first, and then a few, of which some are new.
func (f feed) ids(known int) []int {
	if f.round == 0 {
		return f.Perm(known)
	}
	return f.Perm(known + known/10)[:known/20]
}

func (f feed) orders() string {
	var b strings.Builder
	for _, id := range f.ids(feedOrders) {
		version := 100 + f.round
		if f.IntN(10) == 0 { // It comes late.
			version = 99 - f.round
		}
		fmt.Fprintf(&b, `{"order_id":"o%d","version":%d,`, id, version)
		if f.round > 0 && f.IntN(5) == 0 {
			b.WriteString(`"deleted":true}` + "\n")
			continue
		}
		const rest = `"customer_id":"c%d","placed_at":%q,"items":[%s]}` + "\n"
		fmt.Fprintf(&b, rest, f.IntN(feedCustomers+5), f.anyTime(), f.items())
	}
	return b.String()
}

func (f feed) items() string {
	items := make([]string, 1+f.IntN(4))
	for i := range items {
		const item = `{"sku":"p%d","qty":%d,"price":"%d.%02d"}`
		items[i] = fmt.Sprintf(item, f.IntN(feedProducts+2), 1+f.IntN(3), f.IntN(90), f.IntN(100))
	}
	return strings.Join(items, ",")
}

// changes returns a CSV file that gives some things one of the values each.
func (f feed) changes(header, prefix string, known int, values ...string) string {
	var b strings.Builder
	b.WriteString(header + ",updated_at\n")
	for _, id := range f.ids(known) {
		at := minute(-1)
		if f.round > 0 {
			at = minute(f.IntN(feedDays*24)*60 + f.round)
		}
		fmt.Fprintf(&b, "%s%d,%s,%s\n", prefix, id, values[f.IntN(len(values))], at)
	}
	return b.String()
}
