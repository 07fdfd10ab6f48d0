package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

// A Key is all that a mirror's table starts with. It gains the other columns from the events.
type Key struct {
	ID int64 `arrow:"id"`
}

// mirror brings two tables up to date with a topic: its current rows, and their history.
func mirror(ctx context.Context, dir, broker, topic string, out io.Writer) (err error) {
	if dir == "" {
		return errors.New("--topic needs --lake")
	}
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, l, "mirror.dead_letters", lake.TableConfig{})
	if err != nil {
		return err
	}
	events, err := kafka.New(kafka.Config{Brokers: []string{broker}, Topics: []string{topic}})
	if err != nil {
		return err
	}
	defer events.Close()

	for _, name := range []string{"mirror.current", "mirror.history"} {
		target, err := lake.EnsureTableOf[Key](ctx, l, name, lake.TableConfig{})
		if err != nil {
			return err
		}
		stage, err := debezium.Mirror(debezium.Config{
			Source: events, Target: target, Key: []string{"id"}, History: name == "mirror.history",
		})
		if err != nil {
			return err
		}
		stage.DeadLetters, err = deadletter.New(deadletter.Config{Stage: name, Sink: deadletter.Table(letters)})
		if err != nil {
			return err
		}
		stats, err := stage.Run(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: %d events, %d dead letters\n", name, stats.Read, stats.DeadLetters)
	}
	return nil
}
