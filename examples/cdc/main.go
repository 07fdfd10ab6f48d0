// Command cdc applies a change feed, with deletes, repeats and events out of order,
// to two tables: the customers as they are now, and every version that each has had.
//
//	go run ./examples/cdc [--lake DIR]
//
// The feed is made up. Applying it again to the same lake changes nothing.
//
// Given a topic of Debezium's, it mirrors that database table instead; see topic.go.
//
//	go run ./examples/cdc --lake DIR --broker localhost:9092 --topic shop.public.customers
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

// A Change is one event of the feed, and one row of the current table.
type Change struct {
	ID        int64     `arrow:"id"`
	Plan      *string   `arrow:"plan"` // A delete carries no values.
	ChangedAt time.Time `arrow:"changed_at"`
	Deleted   bool      `arrow:"deleted"`
}

// A Version is one row of the history table.
type Version struct {
	Change
	ValidTo *time.Time `arrow:"valid_to"`
	Current bool       `arrow:"is_current"`
}

var (
	// Tombstones keep the time of a delete, so that a late update cannot undo it.
	toCurrent = merge.Config{
		Key: []string{"id"}, Version: []string{"changed_at"},
		Deletes: merge.Deletes{Column: "deleted", Tombstones: true},
		Mode:    merge.MergeOnRead,
	}
	toHistory = merge.Config{
		Key: []string{"id"}, Version: []string{"changed_at"},
		Deletes: merge.Deletes{Column: "deleted"},
		History: merge.History{ValidTo: "valid_to", Current: "is_current"},
	}
)

// feed returns the deliveries in the order in which they arrive.
func feed() [][]Change {
	at := func(hour int) time.Time { return time.Date(2026, time.June, 3, hour, 0, 0, 0, time.UTC) }
	set := func(id int64, hour int, plan string) Change { return Change{ID: id, Plan: &plan, ChangedAt: at(hour)} }
	return [][]Change{
		{set(1, 8, "free"), set(2, 8, "team"), set(3, 9, "free")},
		{set(1, 12, "business"), {ID: 2, ChangedAt: at(13), Deleted: true}},
		{set(1, 10, "team"), set(2, 11, "business"), set(3, 9, "free")}, // two late events and a repeat
	}
}

func main() {
	dir := flag.String("lake", "", "the lake's `DIR`; by default a temporary one")
	broker := flag.String("broker", "localhost:9092", "the `ADDRESS` of a Kafka broker, for --topic")
	topic := flag.String("topic", "", "mirror this `TOPIC` of Debezium's, whose table has the key id")
	flag.Parse()
	var err error
	if *topic == "" {
		err = run(context.Background(), *dir, os.Stdout)
	} else {
		err = mirror(context.Background(), *dir, *broker, *topic, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string, out io.Writer) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "cdc"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	customers, err := lake.EnsureTableOf[Change](ctx, l, "silver.customers", lake.TableConfig{})
	if err != nil {
		return err
	}
	history, err := lake.EnsureTableOf[Version](ctx, l, "silver.customers_history", lake.TableConfig{})
	if err != nil {
		return err
	}

	// Merges are idempotent, so after a crash between the two it is enough to
	// apply the delivery again.
	for i, changes := range feed() {
		now, err := merge.Structs(ctx, customers, changes, toCurrent)
		if err != nil {
			return err
		}
		past, err := merge.Structs(ctx, history, changes, toHistory)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "delivery %d: %d inserted, %d updated, %d deleted, %d stale, %d unchanged; %d new in history\n",
			i+1, now.Inserted, now.Updated, now.Deleted, now.Stale, now.Unchanged, past.Inserted+past.Deleted)
	}
	return show(ctx, out, customers, history)
}

func show(ctx context.Context, out io.Writer, customers, history *lake.Table) error {
	live, err := lake.ReadStructs[Change](ctx, customers, lake.Query{Where: lake.Equal("deleted", false)})
	if err != nil {
		return err
	}
	versions, err := lake.ReadStructs[Version](ctx, history, lake.Query{Where: lake.Equal("deleted", false)})
	if err != nil {
		return err
	}
	order := func(a, b Change) int { return cmp.Or(cmp.Compare(a.ID, b.ID), a.ChangedAt.Compare(b.ChangedAt)) }
	slices.SortFunc(live, order)
	slices.SortFunc(versions, func(a, b Version) int { return order(a.Change, b.Change) })

	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%s\nid\tplan\n", customers.Name())
	for _, c := range live {
		fmt.Fprintf(w, "%d\t%s\n", c.ID, *c.Plan)
	}
	fmt.Fprintf(w, "\n%s\nid\tplan\tfrom\tto\n", history.Name())
	for _, v := range versions {
		to := "now"
		if v.ValidTo != nil {
			to = v.ValidTo.Format("15:04")
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\n", v.ID, *v.Plan, v.ChangedAt.Format("15:04"), to)
	}
	return w.Flush()
}
