package write

import (
	"cmp"
	"fmt"

	"github.com/apache/iceberg-go/table"
)

const (
	modeProperty = "write.merge.mode"
	copyOnWrite  = "copy-on-write"
	mergeOnRead  = "merge-on-read"
)

// MergesOnRead reports whether changed rows are stored with delete files: by the given
// mode or, if that is empty, by the table's.
func MergesOnRead(meta table.Metadata, mode string) (bool, error) {
	mode = cmp.Or(mode, meta.Properties()[modeProperty], copyOnWrite)
	if mode != copyOnWrite && mode != mergeOnRead {
		return false, fmt.Errorf("its property %s is %q; use %q or %q", modeProperty, mode, copyOnWrite, mergeOnRead)
	}
	return mode == mergeOnRead, nil
}
