// Command shop turns a marketplace's feed of orders, customers and products into joined
// order lines and their rollups. Each later run follows every update and delete through
// them. Copy it to start a pipeline of your own: pipeline.go lists the tables.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/medallion/medallion/lake"
)

func main() {
	dir := flag.String("lake", "", "keep the tables in `DIR` (default: a temporary one)")
	input := flag.String("input", "", "read the feed's three folders in `DIR` (default: a generated feed)")
	asJSON := flag.Bool("json", false, "print the report as JSON")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *dir, *input, *asJSON)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir, input string, asJSON bool) (err error) {
	scratch, err := os.MkdirTemp("", "shop")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if input == "" {
		log.Print("No --input given, so this is a generated feed.")
		input = filepath.Join(scratch, "feed")
		if err := generate(input, 0); err != nil {
			return err
		}
	}
	l, err := lake.Open(ctx, cmp.Or(dir, filepath.Join(scratch, "lake")), lake.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	b := &builder{ctx: ctx, lake: l}
	p, err := b.pipeline(input)
	if err != nil {
		return err
	}
	report, err := p.Run(ctx)
	if asJSON {
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(report))
	}
	fmt.Println(report)
	return err
}
