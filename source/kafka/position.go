package kafka

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/versioned"
)

const positionFormat = 1

// A position holds each topic's offsets. Those of a topic that is no longer read
// are kept, in case it comes back.
type position map[string]topicPosition

type topicPosition struct {
	// ID tells a topic from a new one of the same name. Old brokers give none.
	ID uuid.UUID `json:"id,omitzero"`

	// Next is the next offset to read, by partition.
	Next map[int32]int64 `json:"next"`
}

type storedPosition struct {
	Format int      `json:"format"`
	Topics position `json:"topics"`
}

func parsePosition(saved medallion.State) (position, error) {
	if len(saved.Value) == 0 {
		return position{}, nil
	}
	var stored storedPosition
	err := versioned.Decode(saved.Value, positionFormat, &stored)
	if err != nil && !errors.Is(err, versioned.ErrNoFormat) {
		return nil, fmt.Errorf("the saved offsets: %w", err)
	}
	if len(stored.Topics) == 0 {
		return nil, fmt.Errorf("the saved state holds no Kafka offsets: %.80q", saved.Value)
	}
	for name, topic := range stored.Topics {
		if !topic.sound() {
			return nil, fmt.Errorf("the saved offsets are damaged: those of topic %q are missing or negative", name)
		}
	}
	return stored.Topics, nil
}

func (t topicPosition) sound() bool {
	for _, offset := range t.Next {
		if offset < 0 {
			return false
		}
	}
	return t.Next != nil
}

func (p position) state() medallion.State {
	if len(p) == 0 {
		return medallion.State{}
	}
	value, _ := json.Marshal(storedPosition{positionFormat, p}) // Its types always marshal.
	return medallion.State{Value: value}
}
