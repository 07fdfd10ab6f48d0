package registry

import (
	"fmt"

	"github.com/twmb/avro"

	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/decode"
)

func avroOpener(text string, references []reference) (opener, error) {
	var cache avro.SchemaCache
	for _, ref := range references {
		if _, err := cache.Parse(ref.text); err != nil {
			return nil, fmt.Errorf("its reference %q: %w", ref.name, err)
		}
	}
	schema, err := cache.Parse(text)
	if err != nil {
		return nil, err
	}
	t, err := avrodata.Compile(schema)
	if err != nil {
		return nil, err
	}
	return func(body []byte) (decode.Message, error) { return decode.Message{Avro: t, Body: body}, nil }, nil
}
