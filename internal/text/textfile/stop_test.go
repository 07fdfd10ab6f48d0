package textfile

import (
	"bytes"
	"context"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An interrupted is a file that ends a context once so much of it has been read.
type interrupted struct {
	*strings.Reader
	at     int64
	cancel context.CancelFunc
}

func (f *interrupted) offset() int64 { return f.Size() - int64(f.Len()) }

func (f *interrupted) Read(p []byte) (int, error) {
	if f.offset() >= f.at {
		f.cancel()
	}
	return f.Reader.Read(p[:min(len(p), 256)])
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestEveryLoopOverAFileEndsWithItsContext(t *testing.T) {
	toEnd := func(r *Reader) (err error) {
		for _, last := range r.Blocks(Lanes{Count: 3, Prepare: func(context.Context, *Block) {}}) {
			err = last
		}
		return err
	}
	resume := func(r *Reader) error { return r.Resume(Position{Offset: math.MaxInt64}) }
	resumeByLines := func(r *Reader) error { return r.Resume(Position{Lines: math.MaxInt64, Charset: "GBK"}) }
	beginning := gzipped(t, "a,b\n1,"+strings.Repeat("2", 2*sampleBytes)+"\n")
	for _, filler := range []string{"\n", "x", "a,b\n", ""} {
		member := gzipped(t, strings.Repeat(filler, 1<<20))
		text := beginning + strings.Repeat(member, 1000)
		for _, read := range []func(*Reader) error{toEnd, resume, resumeByLines} {
			ctx, cancel := context.WithCancel(t.Context())
			file := &interrupted{strings.NewReader(text), int64(len(beginning) + len(member)), cancel}
			r, err := Open(ctx, file, "f.csv", Config{})
			require.NoError(t, err)
			assert.Equal(t, context.Canceled, read(r), "%q", filler)
			assert.Less(t, file.offset(), file.at+1024, "%q", filler)
			r.Close()
		}
	}
}

func TestLinesAfterUnbalancedQuotesStaySingleForAReaderThatResumes(t *testing.T) {
	const text = "a,b\n1,\"x\n\",\"y\n\",\"z\n\",\"w\"!\n2,\"u\nv\"\n"
	open := func() *Reader {
		r, err := Open(t.Context(), strings.NewReader(text), "f.csv", Config{Delimiter: ','})
		require.NoError(t, err)
		return r
	}
	all, stops := rest(t, open())
	require.Len(t, all, 5)
	for n := 1; n < len(all); n++ {
		r := open()
		require.NoError(t, r.Resume(stops[n]))
		records, _ := rest(t, r)
		assert.Equal(t, all[n:], records)
	}
	assert.Zero(t, stops[len(all)].Single)
}
