package scan

import (
	"fmt"
	"strings"
)

// ExplainPage adds the cause to an error with which Arrow meets a valid Parquet page
// that it cannot read. It hands a page's values to the codec even if there are none.
func ExplainPage(err error) error {
	var cause string
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "could not decompress page"):
		cause = "it has an empty data page of version 2, which cannot be read, or a damaged page"
	case strings.Contains(err.Error(), "unimplemented encoding type"):
		cause = "it has values in an encoding that cannot be read, such as DELTA_BYTE_ARRAY for decimals or fixed bytes"
	default:
		return err
	}
	return fmt.Errorf("%s; write it again with plain or dictionary pages of version 1: %w", cause, err)
}
