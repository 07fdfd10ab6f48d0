package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/medallion/medallion/internal/text/terminal"
	"github.com/medallion/medallion/merge"
)

// A progressBar redraws one line of a terminal. Anywhere else it prints nothing.
type progressBar struct {
	out   io.Writer // nil if it is no terminal
	phase string
	drawn time.Time
}

func newProgressBar(out io.Writer) *progressBar {
	if terminal.Is(out) {
		return &progressBar{out: out}
	}
	return &progressBar{}
}

func (b *progressBar) update(p merge.Progress) {
	if b.out == nil || p.Phase == b.phase && time.Since(b.drawn) < 100*time.Millisecond {
		return
	}
	b.phase, b.drawn = p.Phase, time.Now()
	if p.Total == 0 {
		terminal.Redraw(b.out, fmt.Sprintf("%-5s %d rows", p.Phase, p.Done))
		return
	}
	const width = 30
	filled := int(min(p.Done, p.Total) * width / p.Total)
	bar := strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
	terminal.Redraw(b.out, fmt.Sprintf("%-5s %s %3d%%", p.Phase, bar, 100*p.Done/p.Total))
}

func (b *progressBar) clear() {
	if b.phase != "" {
		terminal.Erase(b.out)
	}
}
