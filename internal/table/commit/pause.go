package commit

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// A pause is the last resort of a writer that cannot catch up with its rivals. It
// commits a snapshot that changes nothing, and whose summary asks the others to wait.
// That snapshot fails the requests that are under way, and the pause ends with the next
// snapshot or with its time. No result depends on it, and other engines ignore it.
const (
	// pauseKey has the length of the pause in milliseconds, from the snapshot's time.
	// Another layout must take another key.
	pauseKey = "medallion.pause-ms"

	// maxPauseKey is the table property that bounds a pause. 0 forbids them.
	maxPauseKey     = "medallion.commit.max-pause-ms"
	defaultMaxPause = time.Minute

	// maxPauses is how often one operation may ask.
	maxPauses = 3
)

func maxPause(meta table.Metadata) time.Duration {
	return time.Duration(meta.Properties().GetInt(maxPauseKey, int(defaultMaxPause.Milliseconds()))) * time.Millisecond
}

// pauseLeft returns how much longer the head of a view asks others to wait.
func pauseLeft(view *scan.View) time.Duration {
	if view.Snapshot == nil {
		return 0
	}
	ms, err := strconv.ParseInt(valueOf(view.Snapshot.Summary).Properties[pauseKey], 10, 32)
	if err != nil {
		return 0
	}
	length := min(time.Duration(ms)*time.Millisecond, maxPause(view.Meta))
	return length - max(0, time.Since(time.UnixMilli(view.Snapshot.TimestampMs)))
}

// paused reports whether the operation has to wait before it commits on head.
func (r *retries) paused(head *scan.View) bool {
	return pauseLeft(head) > 0 && head.Snapshot.SnapshotID != r.passes
}

// sitOut waits until the pause that head asks for is over.
func (t *Table) sitOut(ctx context.Context, head *scan.View, r *retries) error {
	left := pauseLeft(head)
	interval := min(max(left/50, 5*time.Millisecond), time.Second)
	for until := time.Now().Add(left); time.Now().Before(until); {
		if err := sleep(ctx, interval); err != nil {
			return err
		}
		now, err := t.Load(ctx)
		if err != nil || !sameHead(now, head) {
			return err
		}
	}
	r.passes = head.Snapshot.SnapshotID
	return nil
}

// askForPause gets the operation a pause for work that is expected to take so long, if
// the table allows one.
func (t *Table) askForPause(ctx context.Context, head *scan.View, work time.Duration, r *retries) error {
	limit := maxPause(head.Meta)
	if work > limit || r.pauses >= maxPauses {
		return nil
	}
	r.pauses++
	length := min(2*work+minPatience, limit)
	t.logger.InfoContext(ctx, "asking other writers to pause, since they keep committing first",
		"table", t.Name(), "at_most", length)
	id, err := t.commitEmpty(ctx, head, &retries{passes: r.passes, conflicts: r.conflicts}, length)
	if err == nil {
		r.passes, r.asked = id, id
	}
	// None of these is about the operation's own commit.
	if errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, errReplan) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// endPause lets the others go on, if the operation has asked them to wait and then
// committed nothing.
func (t *Table) endPause(ctx context.Context, r *retries) {
	if r.asked == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	if head, err := t.Load(ctx); err == nil && pauseLeft(head) > 0 && head.Snapshot.SnapshotID == r.asked {
		_, _ = t.commitEmpty(ctx, head, &retries{passes: r.asked}, 0) // Otherwise it ends with its time.
	}
}

// commitEmpty adds a snapshot with the same rows, and returns its id.
func (t *Table) commitEmpty(ctx context.Context, head *scan.View, r *retries, pause time.Duration) (int64, error) {
	tx := newTx(t, viewWith(head, head.FS.Fork()))
	tx.empty = true
	if pause > 0 {
		tx.SetSummary(pauseKey, strconv.FormatInt(pause.Milliseconds(), 10))
	}
	l := newLanding(t, tx, r)
	return l.id, l.run(ctx)
}
