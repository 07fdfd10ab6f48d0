// Command memory runs each operation in a process of its own, at a usual size and at ten
// times that, and ends the process if its resident memory passes the operation's cap. It
// prints the peaks, and fails if one was ended. Its arguments pick operations by name.
// It needs Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/lake"
)

// childFlag is followed by an operation's name, the lake's directory and the scale.
const childFlag = "-child"

func main() {
	ctx, args := context.Background(), os.Args[1:]
	var err error
	if len(args) == 4 && args[0] == childFlag {
		err = runCapped(ctx, args[1], args[2], args[3])
	} else {
		err = measureAll(ctx, args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measureAll(ctx context.Context, only []string) error {
	var failures []error
	for _, op := range operations {
		if len(only) > 0 && !slices.Contains(only, op.name) {
			continue
		}
		fmt.Printf("| %s | cap %.0f MB ", op.name, op.capMB)
		for _, scale := range []int64{1, 10} {
			if err := measure(ctx, op, scale); err != nil {
				failures = append(failures, fmt.Errorf("%s at scale %d: %w", op.name, scale, err))
			}
		}
		fmt.Println("|")
	}
	return errors.Join(failures...)
}

func measure(ctx context.Context, op operation, scale int64) error {
	return events.InLake(ctx, func(l *lake.Lake, dir string) error {
		b, err := newBed(ctx, l, dir, scale)
		if err == nil && op.prepare != nil {
			err = op.prepare(b, ctx)
		}
		if err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		child := exec.CommandContext(ctx, self, childFlag, op.name, dir, strconv.FormatInt(scale, 10))
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return child.Run()
	})
}

func runCapped(ctx context.Context, name, dir, scaleText string) error {
	at := slices.IndexFunc(operations, func(op operation) bool { return op.name == name })
	scale, err := strconv.ParseInt(scaleText, 10, 64)
	if err != nil || at < 0 {
		return errors.New(childFlag + " is for the benchmark's own use")
	}
	op := operations[at]
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	b, err := newBed(ctx, l, dir, scale)
	if err != nil {
		return err
	}

	began, done := time.Now(), make(chan error)
	go func() { done <- op.run(b, ctx) }()
	for finished := false; ; {
		peak, err := peer.PeakMB()
		switch {
		case err != nil:
			return err
		case peak > op.capMB:
			return fmt.Errorf("it passed its cap of %.0f MB", op.capMB)
		case finished:
			fmt.Printf("| %.0f MB, %.1f s ", peak, time.Since(began).Seconds())
			return l.Close()
		}
		select {
		case err = <-done:
			if err != nil {
				return err
			}
			finished = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}
