package flow

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/medallion/medallion/internal/text/terminal"
	"github.com/medallion/medallion/internal/text/textfmt"
)

const redrawEvery = 200 * time.Millisecond

// A progress shows the tasks that are running, on a line of a terminal.
type progress struct {
	out io.Writer

	mu      sync.Mutex
	running []*watched
}

type watched struct {
	job
	began time.Time
}

// watch shows a job until done is called. It accepts a nil progress.
func (p *progress) watch(j job) (done func()) {
	if p == nil {
		return func() {}
	}
	w := &watched{job: j, began: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	j.node.rows.Store(0)
	p.running = append(p.running, w)
	ended := make(chan struct{})
	go p.drawUntil(ended)
	return func() {
		close(ended)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running = slices.DeleteFunc(p.running, func(other *watched) bool { return other == w })
		terminal.Erase(p.out)
	}
}

func (p *progress) drawUntil(ended <-chan struct{}) {
	for ticks := time.Tick(redrawEvery); ; {
		select {
		case <-ticks:
			p.draw()
		case <-ended:
			return
		}
	}
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var parts []string
	for _, w := range p.running {
		part := fmt.Sprintf("%s %.1f s", textfmt.Safe(w.Name), time.Since(w.began).Seconds())
		if rows := w.node.rows.Load(); rows > 0 {
			part += fmt.Sprintf(", %d rows read", rows)
		}
		parts = append(parts, part)
	}
	if len(parts) > 0 {
		terminal.Redraw(p.out, strings.Join(parts, " | "))
	}
}
