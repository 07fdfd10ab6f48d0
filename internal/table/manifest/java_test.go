package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/avro"
)

func TestEachPartitionFieldOfOneTypeKeepsItsLogicalType(t *testing.T) {
	const stored = `{"type":"record","name":"r102","fields":[
		{"name":"a","type":["null",
			{"type":"fixed","name":"decimal_5_2","size":3,"logicalType":"decimal","precision":5,"scale":2}]},
		{"name":"b","type":["null","decimal_5_2"]},
		{"name":"c","type":["null","decimal_5_2"]}]}`
	for _, f := range avro.MustParse(string(withTypesSpelledOut([]byte(stored)))).Root().Fields {
		assert.Equal(t, "decimal", f.Type.Branches[1].LogicalType, f.Name)
		assert.Equal(t, 2, f.Type.Branches[1].Scale, f.Name)
	}
}
