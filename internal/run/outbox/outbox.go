// Package outbox is the one way from a commit to a second place, such as a table of
// dead letters. Few catalogs can commit two tables together, so:
//
//  1. What a run has to send is spooled to state files, and sealed as a parcel.
//  2. The commit of the rows names the parcel in the sender's state.
//  3. After the commit the parcel is delivered, and its files are emptied, so that
//     what the receiver later deletes is not left behind here.
//  4. Every run repeats step 3 for the state that it starts from, before it may
//     replace that state.
//
// The state goes on naming its last parcel, since clearing it would cost a commit.
// A parcel can so be delivered twice, and the receiver must ignore the repeat.
package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/medallion/medallion"
)

// spoolBytes bounds what a box in a checkpoint holds in memory.
const spoolBytes = 8 << 20

// A Parcel is what one commit sends.
type Parcel struct {
	// ID tells it from the sender's others. It is empty outside a checkpoint.
	ID string

	// Parts is the number of its parts, each of which is whole additions to the box.
	// A small parcel may have none, and lie in the sender's state itself.
	Parts int

	// Read returns a part. It is empty if someone else has delivered the parcel.
	Read func(part int) ([]byte, error)
}

// An Eraser is state files that can be emptied.
type Eraser interface {
	Erase(ctx context.Context, name string) error
}

// A Box is the outbox of one part. It is not safe for concurrent use.
type Box struct {
	deliver   func(context.Context, Parcel) error
	delivered string // the last id that this box has seen arrive

	files medallion.StateFiles // nil outside a checkpoint
	id    string
	parts []string

	// The next parcel.
	spooled []string
	buffer  bytes.Buffer
}

// New returns an empty box. With a nil deliver, parcels stay where they are.
func New(deliver func(context.Context, Parcel) error) *Box { return &Box{deliver: deliver} }

// Restore adopts the parcel that a committed state names, and delivers it.
func (b *Box) Restore(ctx context.Context, id string, parts []string, files medallion.StateFiles) error {
	b.Detach()
	if id == "" && len(parts) > 0 {
		return errors.New("the state is damaged: it has the files of a parcel, but not its id")
	}
	b.id = id
	b.parts = parts
	b.files = files
	return b.Publish(ctx)
}

// Detach takes the box out of its checkpoint, and drops what has not been sealed.
func (b *Box) Detach() { *b = Box{deliver: b.deliver, delivered: b.delivered} }

// Attached reports whether the box is in a checkpoint.
func (b *Box) Attached() bool { return b.files != nil }

// Add copies contents to the end of the next parcel.
func (b *Box) Add(ctx context.Context, contents []byte) error {
	b.buffer.Write(contents)
	if !b.Attached() || b.buffer.Len() < spoolBytes {
		return nil
	}
	return b.spool(ctx)
}

// Pending reports whether anything has been added since the last parcel.
func (b *Box) Pending() bool { return b.buffer.Len() > 0 || len(b.spooled) > 0 }

func (b *Box) spool(ctx context.Context) error {
	if b.buffer.Len() == 0 {
		return nil
	}
	if !b.Attached() {
		return errors.New("Save was called before Restore")
	}
	name, w, err := b.files.Create(ctx)
	if err != nil {
		return err
	}
	_, err = w.Write(b.buffer.Bytes())
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	b.spooled = append(b.spooled, name)
	b.buffer.Reset()
	return nil
}

// Seal makes what has been added the parcel, in place of the last one.
func (b *Box) Seal(ctx context.Context, id string) error {
	if err := b.spool(ctx); err != nil {
		return err
	}
	b.id = id
	b.parts, b.spooled = b.spooled, nil
	return nil
}

// Files returns the names that the sender's state must hold beside the parcel's id.
func (b *Box) Files() []string { return b.parts }

// Publish delivers the parcel, which must have been committed.
func (b *Box) Publish(ctx context.Context) error {
	if b.deliver == nil || b.id == "" || b.id == b.delivered {
		return nil
	}
	if b.erased(ctx) {
		b.delivered = b.id
		return nil
	}
	read := func(part int) ([]byte, error) { return b.read(ctx, b.parts[part], io.ReadAll) }
	if err := b.deliver(ctx, Parcel{ID: b.id, Parts: len(b.parts), Read: read}); err != nil {
		return err
	}
	if b.erase(ctx) == nil { // Otherwise the next run tries again.
		b.delivered = b.id
	}
	return nil
}

func (b *Box) read(ctx context.Context, name string, read func(io.Reader) ([]byte, error)) ([]byte, error) {
	r, err := b.files.Open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("state file %s: %w", name, err)
	}
	contents, err := read(r)
	return contents, errors.Join(err, r.Close())
}

// erased reports whether the part that is erased last is known to be empty.
func (b *Box) erased(ctx context.Context) bool {
	if len(b.parts) == 0 {
		return false
	}
	firstByte := func(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, 1)) }
	start, err := b.read(ctx, b.parts[len(b.parts)-1], firstByte)
	return err == nil && len(start) == 0
}

// erase empties the parts rather than removes them, since a file that is missing
// must never pass for one that was delivered.
func (b *Box) erase(ctx context.Context) error {
	eraser, ok := b.files.(Eraser)
	if !ok {
		return nil
	}
	for _, name := range b.parts {
		if err := eraser.Erase(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Flush delivers what has been added to a box that is in no checkpoint. After an
// error it is still there.
func (b *Box) Flush(ctx context.Context) error {
	if b.buffer.Len() == 0 {
		return nil
	}
	read := func(int) ([]byte, error) { return b.buffer.Bytes(), nil }
	if err := b.deliver(ctx, Parcel{Parts: 1, Read: read}); err != nil {
		return err
	}
	b.buffer.Reset()
	return nil
}
