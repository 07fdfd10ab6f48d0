package deadletter

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/outbox"
	"github.com/medallion/medallion/internal/table/versioned"
)

// A parcel is the letters of one commit, as JSON Lines.
type parcel struct {
	outbox.Parcel
	sender string // "" outside a checkpoint
}

// newParcelName returns a unique name that sorts by age.
func newParcelName() string {
	return time.Now().UTC().Format("20060102T150405.000000Z-") + uuid.NewString()
}

// postState is the value of a post's state, whose files are its last parcel.
type postState struct {
	Format int    `json:"format"`
	Parcel string `json:"parcel,omitempty"`

	// Unplaced counts the records ever rejected without an origin.
	Unplaced int64 `json:"unplaced,omitempty"`
}

// A post is an outbox of letters, and its state in a checkpoint.
type post struct {
	*outbox.Box
	state postState
}

func newPost(sink *Sink, sender string) *post {
	return &post{Box: outbox.New(func(ctx context.Context, p outbox.Parcel) error {
		if p.ID != "" {
			return sink.storage.deliver(ctx, parcel{p, sender})
		}
		p.ID = newParcelName()
		return sink.storage.deliver(ctx, parcel{Parcel: p})
	})}
}

func (p *post) restore(ctx context.Context, saved medallion.State, files medallion.StateFiles) error {
	p.state = postState{}
	if err := versioned.Decode(saved.Value, format, &p.state); err != nil {
		return err
	}
	if strings.ContainsAny(p.state.Parcel, `/\#?%`) { // A folder's files are named after it.
		return fmt.Errorf("the state is damaged: %q is no name of a parcel", p.state.Parcel)
	}
	return p.Restore(ctx, p.state.Parcel, saved.Files, files)
}

func (p *post) add(ctx context.Context, e *entry) error {
	line, err := e.line()
	if err != nil {
		return err
	}
	return p.Add(ctx, line)
}

func (p *post) save(ctx context.Context) (medallion.State, error) {
	if p.Pending() {
		name := newParcelName()
		if err := p.Seal(ctx, name); err != nil {
			return medallion.State{}, err
		}
		p.state.Parcel = name
	}
	if p.state == (postState{}) {
		return medallion.State{}, nil
	}
	p.state.Format = format
	value, err := json.Marshal(p.state)
	return medallion.State{Value: value, Files: p.Files()}, err
}
