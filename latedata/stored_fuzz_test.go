package latedata

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/run/outbox"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/testing/fuzztest"
)

// ledgerFormatOf checks that a ledger which opens has each partition once, and is stored
// again as one that opens alike.
func ledgerFormatOf(t testing.TB) fuzztest.Format {
	schema := iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
		iceberg.NestedField{ID: 2, Name: "at", Type: iceberg.PrimitiveTypes.TimestampTz},
		iceberg.NestedField{ID: 3, Name: "zone", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 4, Name: "price", Type: iceberg.DecimalTypeOf(9, 2)},
		iceberg.NestedField{ID: 5, Name: "shop", Type: iceberg.PrimitiveTypes.UUID},
		iceberg.NestedField{ID: 6, Name: "paid", Type: iceberg.PrimitiveTypes.Bool},
	)
	meta, err := table.NewMetadata(schema, nil, table.UnsortedSortOrder, "mem://sales", nil)
	require.NoError(t, err)
	source := scan.Current(meta, nil)
	const ofEveryType = `{"format":1,"by":[{"column":"id","transform":"bucket[4]"},` +
		`{"column":"zone","transform":"truncate[2]"},{"column":"price","transform":"identity"},` +
		`{"column":"shop","transform":"identity"},{"column":"paid","transform":"identity"}],` +
		`"partitions":[{"values":["AQAAAA==","bm8=","BNI=","AAAAAAAAAAAAAAAAAAAAAA==","AQ=="]},` +
		`{"values":[null,null,null,null,null]}]}`
	return fuzztest.Format{
		Name:    "ledger",
		Samples: append(fuzztest.Samples(t, "testdata/ledger-v1.json"), []byte(ofEveryType)),
		Check: func(t *testing.T, stored []byte) error {
			l, err := openLedger(stored, source, nil)
			if err != nil {
				return err
			}
			require.Len(t, l.Entries, len(l.byKey), "a partition is listed twice")
			l.sort()
			saved, err := json.Marshal(l.clone())
			require.NoError(t, err)
			reopened, err := openLedger(saved, source, nil)
			require.NoError(t, err)
			again, err := json.Marshal(reopened)
			require.NoError(t, err)
			require.JSONEq(t, string(saved), string(again))
			return nil
		},
	}
}

// parcelRows returns the rows of a parcel as JSON, having used every value of them.
func parcelRows(t *testing.T, stored []byte) (rows []string, err error) {
	p := outbox.Parcel{Parts: 1, Read: func(int) ([]byte, error) { return stored, nil }}
	err = batch.Each(rowsOf(t.Context(), p), func(rec arrow.RecordBatch) error {
		if encoder, err := rowkey.New(rec.Columns()...); err == nil && rec.NumCols() > 0 {
			require.Len(t, encoder.Hashes(nil), int(rec.NumRows()))
		}
		for i := range int(rec.NumRows()) {
			rows = append(rows, string(batch.RowJSON(rec, i)))
		}
		return nil
	})
	return rows, err
}

// parcelFormatOf has the streams of late rows, which are also those in the traces of dead letters.
func parcelFormatOf(t testing.TB) fuzztest.Format {
	return fuzztest.Format{
		Name:    "parcel",
		Samples: fuzztest.Samples(t, "testdata/parcel-v1.arrows", "testdata/parcel-v1-encoded.arrows"),
		Check: func(t *testing.T, stored []byte) error {
			_, err := parcelRows(t, stored)
			if err == nil && len(stored) > 0 {
				require.True(t, bytes.HasSuffix(stored, []byte("\xFF\xFF\xFF\xFF\x00\x00\x00\x00")), "it has no end")
			}
			return err
		},
	}
}

func TestALedgerWithAPartitionTwiceIsRefused(t *testing.T) {
	format := ledgerFormatOf(t)
	stored := bytes.Replace(format.Samples[0], []byte("gFAAAA=="), []byte("f1AAAA=="), 1)
	require.ErrorContains(t, format.Check(t, stored), "twice")
}

func TestStoredParcelOpensWholeOrNotAtAll(t *testing.T) {
	stored := fuzztest.Samples(t, "testdata/parcel-v1.arrows")[0]
	rows, err := parcelRows(t, stored)
	require.NoError(t, err)
	require.Equal(t, []string{
		`{"id":1,"at":"2026-06-03T10:00:00Z","zone":"north","tags":[{"on":true}],"price":"12.34"}`,
		`{"id":2,"at":"2026-06-03T11:00:00Z","zone":null,"tags":[],"price":null}`,
	}, rows)
	for end := 1; end < len(stored); end++ {
		_, err := parcelRows(t, stored[:end])
		require.ErrorContains(t, err, "damaged", "cut at %d", end)
	}
}

func TestDamagedLedgersAndParcelsAreRefusedOrUsable(t *testing.T) {
	fuzztest.Sweep(t, []fuzztest.Format{ledgerFormatOf(t), parcelFormatOf(t)})
}

func FuzzStoredLedgersAndParcels(f *testing.F) {
	fuzztest.Fuzz(f, []fuzztest.Format{ledgerFormatOf(f), parcelFormatOf(f)})
}
