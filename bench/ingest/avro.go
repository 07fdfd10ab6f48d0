package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/source"
)

const eventSchema = `{"type":"record","name":"Event","fields":[
	{"name":"id","type":"long"},{"name":"day","type":"long"},{"name":"version","type":"long"},
	{"name":"amount","type":"double"},{"name":"text","type":"string"}]}`

func fieldsOf(e events.Event) map[string]any {
	return map[string]any{"id": e.ID, "day": e.Day, "version": e.Version, "amount": e.Amount, "text": e.Text}
}

// prepareAvro writes the same events to two files, neither compressed.
func prepareAvro(_ context.Context, _ *lake.Lake, dir string, rows int64) (ours, theirs side, err error) {
	var binary, text bytes.Buffer
	container, err := ocf.NewWriter(&binary, avro.MustParse(eventSchema))
	lines := json.NewEncoder(&text)
	for id := int64(0); id < rows && err == nil; id++ {
		event := fieldsOf(events.New(id, 1))
		err = errors.Join(container.Encode(event), lines.Encode(event))
	}
	if err != nil {
		return nil, nil, err
	}
	avroPath, jsonPath := filepath.Join(dir, "events.avro"), filepath.Join(dir, "events.jsonl")
	err = errors.Join(
		container.Close(),
		os.WriteFile(avroPath, binary.Bytes(), 0o600),
		os.WriteFile(jsonPath, text.Bytes(), 0o600),
	)
	return decoding(avroPath, rows), decoding(jsonPath, rows), err
}

func decoding(path string, rows int64) side {
	return func(ctx context.Context, _ *lake.Lake) (float64, error) {
		schema, err := medallion.SchemaOf[events.Event]()
		if err != nil {
			return 0, err
		}
		files, err := source.NewFiles(source.FilesConfig{Path: path, Schema: schema})
		if err != nil {
			return 0, err
		}
		return timed(func() error {
			r, err := files.Read(ctx)
			if err != nil {
				return err
			}
			return events.Count(r, rows)
		})
	}
}
