// Command quakes takes the USGS earthquake feed through Bronze, Silver and Gold, exactly
// once. Copy it to start a pipeline of your own. Run it with --help for its flags.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	_ "github.com/apache/iceberg-go/catalog/rest"  // for --catalog
	_ "github.com/apache/iceberg-go/io/gocloud/s3" // for --catalog
	_ "github.com/jackc/pgx/v5/stdlib"             // for --catalog

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

var lookback = flag.Int("lookback-hours", 0, "also read what Bronze took in the last `N` hours")

func main() { flow.Main(declare) }

func declare() flow.Config {
	repeats := flow.Step(dedup.New(dedup.Config{Key: []string{"id", "updated"}, Time: "time", Window: 60 * day}))
	latest := merge.Config{Key: []string{"id"}, Version: []string{"updated"}}
	tables := []flow.Table{
		flow.Files("bronze.quakes", ".").With(flow.Options{Checkpoint: "bronze"}),
		flow.Merge[Quake]("silver.quakes", "bronze.quakes", latest, repeats).With(flow.Options{
			Checkpoint:  "silver",
			PartitionBy: []string{"day(time)"},
			Read:        source.TableConfig{Window: source.LastHours("ingested_at", *lookback)},
		}),
		// The rules stand after Silver because both columns get revised.
		flow.Recompute("gold.quakes_daily", "silver.quakes", "day", summarize,
			medallion.RuleOf("is_earthquake", func(q Quake) bool { return text(q.Type) == "earthquake" }),
			medallion.RuleOf("is_reviewed", func(q Quake) bool { return text(q.Status) == "reviewed" })),
	}
	return flow.Config{
		Tables:      tables,
		Maintenance: maintenance.Policy{Expire: maintenance.ExpireConfig{OlderThan: 2 * day}},
		TaskName:    shortNames.Replace,
		Print:       show,
		Demo:        generate,
	}
}

const day = 24 * time.Hour

var shortNames = strings.NewReplacer(
	"silver.quakes_dead_letters", "letters",
	"gold.quakes_daily_partitions", "tracking",
	".quakes_daily", "",
	".quakes", "",
	"maintain", "compact",
)

// Quake is a row of Silver. A record that lacks a field which is no pointer is a dead letter.
type Quake struct {
	Time            time.Time `arrow:"time"`
	Latitude        *float64  `arrow:"latitude"`
	Longitude       *float64  `arrow:"longitude"`
	Depth           *float64  `arrow:"depth"`
	Mag             float64   `arrow:"mag"`
	MagType         *string   `arrow:"magType"`
	Nst             *int64    `arrow:"nst"`
	Gap             *float64  `arrow:"gap"`
	Dmin            *float64  `arrow:"dmin"`
	RMS             *float64  `arrow:"rms"`
	Net             *string   `arrow:"net"`
	ID              string    `arrow:"id"`
	Updated         time.Time `arrow:"updated"`
	Place           *string   `arrow:"place"`
	Type            *string   `arrow:"type"`
	HorizontalError *float64  `arrow:"horizontalError"`
	DepthError      *float64  `arrow:"depthError"`
	MagError        *float64  `arrow:"magError"`
	MagNst          *int64    `arrow:"magNst"`
	Status          *string   `arrow:"status"`
	LocationSource  *string   `arrow:"locationSource"`
	MagSource       *string   `arrow:"magSource"`
}

// Daily is a row of Gold.
type Daily struct {
	Day    time.Time `arrow:"day,date32" json:"day"`
	Net    string    `arrow:"net" json:"net"`
	Events int64     `arrow:"events" json:"events"`
	MaxMag float64   `arrow:"max_mag" json:"max_mag"`
}

func text(s *string) string { return *cmp.Or(s, new("")) }

func summarize(quakes []Quake) (days []Daily) {
	index := map[Daily]int{}
	for _, q := range quakes {
		key := Daily{Day: q.Time.Truncate(day), Net: text(q.Net)}
		i, seen := index[key]
		if !seen {
			i = len(days)
			index[key] = i
			days = append(days, Daily{Day: key.Day, Net: key.Net, MaxMag: q.Mag})
		}
		days[i].Events++
		days[i].MaxMag = max(days[i].MaxMag, q.Mag)
	}
	return days
}

// show prints what a run did, and the newest rows of Gold.
func show(ctx context.Context, f *flow.Flow, report pipeline.Report, asJSON bool) error {
	gold := f.Table("gold.quakes_daily")
	rows, err := lake.ReadStructs[Daily](ctx, gold, lake.Query{})
	slices.SortFunc(rows, func(a, b Daily) int { return cmp.Or(b.Day.Compare(a.Day), cmp.Compare(a.Net, b.Net)) })
	newest := rows[:min(len(rows), 5)]
	if asJSON {
		line := map[string]any{"start": report.Start, "tasks": report.Tasks, "gold_rows": len(rows), "gold": newest}
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(line))
	}
	fmt.Printf("%s\n\n%s, the newest of %d rows:\nday         net   events  max_mag\n", report, gold.Name(), len(rows))
	for _, r := range newest {
		fmt.Printf("%s  %-4q  %6d  %7.2f\n", r.Day.Format(time.DateOnly), r.Net, r.Events, r.MaxMag)
	}
	return err
}
