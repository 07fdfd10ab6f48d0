package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// A follower is what the sources that read a table share: a seat in their run, and a
// hold on the table.
type follower struct {
	upstream *commit.Table
	reader   string
	seat     *part.Seat
}

// newFollower checks a config's Table and Reader. what names the source in errors.
func newFollower(table *lake.Table, reader, what string) (follower, error) {
	upstream := (*commit.Table)(table)
	switch {
	case table == nil:
		return follower{}, errors.New("source: Table is required")
	case upstream.Joined():
		return follower{}, errors.New("source: Table belongs to a transaction")
	case reader == "":
		return follower{}, errors.New("source: Reader is required")
	}
	seat := part.NewSeat(fmt.Sprintf("%s of table %q", what, table.Name()))
	return follower{upstream: upstream, reader: reader, seat: seat}, nil
}

// wrap names the table in an error, which may be nil. A gap names it already.
func (f follower) wrap(err error) error {
	var gap *GapError
	if errors.As(err, &gap) {
		return err
	}
	return f.upstream.Wrap("source", err)
}

// moveHold lets the snapshots before a hold expire.
func (f follower) moveHold(ctx context.Context, to commit.Hold) error {
	return f.wrap(f.upstream.SetHold(ctx, f.reader, to))
}

// held returns the table with a hold in place that keeps all that need does. The next
// snapshot that it names stays, unless need names one.
func (f follower) held(ctx context.Context, need commit.Hold) (*scan.View, error) {
	view, err := f.upstream.Load(ctx)
	if err != nil {
		return nil, err
	}
	holds, err := commit.Holds(view.Meta)
	if err != nil {
		return nil, err
	}
	hold, ok := holds[f.reader]
	if need.Next == 0 {
		need.Next = hold.Next
	}
	if ok && hold.Covers(need.Sequence, need.Snapshot) && hold.Next == need.Next {
		return view, nil
	}
	if err := f.upstream.SetHold(ctx, f.reader, need); err != nil {
		return nil, err
	}
	return f.upstream.Load(ctx)
}
