package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/lake"
)

// parseWhere returns the filter of terms such as column=value. Those of one column are
// alternatives, and a value is spelled as in a file.
func parseWhere(ctx context.Context, t *lake.Table, terms []string) (lake.Filter, error) {
	schema, err := t.Schema(ctx)
	if err != nil || len(terms) == 0 {
		return lake.Filter{}, err
	}
	values := map[string][]string{}
	for _, term := range terms {
		column, value, ok := strings.Cut(term, "=")
		switch {
		case !ok:
			return lake.Filter{}, fmt.Errorf("--where %q is not column=value", term)
		case !schema.HasField(column):
			return lake.Filter{}, fmt.Errorf("--where: table %q has no column %q", t.Name(), column)
		}
		values[column] = append(values[column], value)
	}
	var all []lake.Filter
	for _, f := range schema.Fields() {
		if values[f.Name] == nil {
			continue
		}
		equal, err := equalToText(ctx, f, values[f.Name])
		if err != nil {
			return lake.Filter{}, fmt.Errorf("--where: %w", err)
		}
		all = append(all, equal)
	}
	return lake.And(all...), nil
}

func equalToText(ctx context.Context, column arrow.Field, values []string) (lake.Filter, error) {
	rows, err := decode.New(arrow.NewSchema([]arrow.Field{column}, nil), decode.Options{})
	for i := 0; i < len(values) && err == nil; i++ {
		record, _ := json.Marshal(map[string]string{column.Name: values[i]}) // Strings always marshal.
		err = rows.Add(nil, record)
	}
	if err != nil {
		return lake.Filter{}, err
	}
	keys := rows.Batch(ctx)
	defer keys.Release()
	return lake.Keys(keys), nil
}
