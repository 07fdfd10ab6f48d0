package commit

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// minPatience is the least time for which a turn is safe from being taken over.
const minPatience = 250 * time.Millisecond

// A queue is where this process's writers of one table wait to send a commit, so that
// they do not race each other. No result depends on it: the catalog still decides. So
// a turn that lasts far longer than usual passes to the next writer, and a request
// that hangs holds up nobody.
type queue struct {
	// sequence is that of the last snapshot that has landed from here.
	sequence atomic.Int64

	// manifests is shared by the table's views, which also read without a turn.
	manifests *scan.Memory

	mu      sync.Mutex
	holder  *turn
	waiting []*turn
	usual   time.Duration // how long the last turn took that was not cut short
}

// A turn is one writer's place in a queue.
type turn struct {
	queue   *queue
	granted chan struct{}
	began   time.Time
	limit   *time.Timer
}

// queues has the queue of each table for as long as a handle does.
var queues = struct {
	sync.Mutex
	byTable map[string]weak.Pointer[queue]
}{byTable: map[string]weak.Pointer[queue]{}}

// queueFor returns the queue that all handles of a table share.
func (t *Table) queueFor(meta table.Metadata) *queue {
	key := meta.TableUUID().String() + meta.Location()
	queues.Lock()
	defer queues.Unlock()
	q := queues.byTable[key].Value()
	if q == nil {
		q = &queue{manifests: scan.NewMemory()}
		queues.byTable[key] = weak.Make(q)
		runtime.AddCleanup(q, forgetQueue, key)
	}
	t.queue.Store(q)
	return q
}

func forgetQueue(key string) {
	queues.Lock()
	defer queues.Unlock()
	if queues.byTable[key].Value() == nil {
		delete(queues.byTable, key)
	}
}

// outdates reports whether a commit from this process has landed since a view was loaded.
func (q *queue) outdates(view *scan.View) bool {
	return q.sequence.Load() > view.Meta.LastSequenceNumber()
}

// take waits for a turn, which the caller ends. The context that it returns is for the
// catalog: a wrapper that commits from within a commit then does not wait for itself.
func (q *queue) take(ctx context.Context) (context.Context, *turn, error) {
	t := &turn{queue: q, granted: make(chan struct{})}
	if ctx.Value(q) != nil {
		return ctx, t, nil
	}
	q.mu.Lock()
	q.waiting = append(q.waiting, t)
	if q.holder == nil {
		q.passOn()
	}
	q.mu.Unlock()

	select {
	case <-t.granted:
		return context.WithValue(ctx, q, t), t, nil
	case <-ctx.Done():
		t.leave(false)
		return ctx, nil, ctx.Err()
	}
}

// passOn gives the turn to the writer that has waited longest. q.mu is held.
func (q *queue) passOn() {
	q.holder = nil
	if len(q.waiting) == 0 {
		return
	}
	next := q.waiting[0]
	q.holder, q.waiting = next, q.waiting[1:]
	next.began = time.Now()
	next.limit = time.AfterFunc(minPatience+4*q.usual, func() { next.leave(false) })
	close(next.granted)
}

func (t *turn) end() { t.leave(true) }

func (t *turn) leave(finished bool) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if finished && !t.began.IsZero() && (q.holder == t || q.usual == 0) {
		q.usual = time.Since(t.began)
	}
	if q.holder != t {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *turn) bool { return other == t })
		return
	}
	t.limit.Stop()
	q.passOn()
}
