package decode

import "bytes"

// commas is what one column shows of whether a value such as 7,9 is a number or a list.
type commas struct {
	values int // those that have a comma

	grouped     bool // whether points stand between thousands, as in 1.234,5
	unlikeAList bool // as are 7,05 and -7,9
	unordered   bool // whether a pair starts with 0 or does not ascend, as lists mostly do
	uneven      bool // whether any value lacks a comma with two digits after it
	other       bool // whether a value with a comma was no number, as in 7,9,11
}

// observe takes note of a value, and of whether it is a number with a decimal comma.
func (c *commas) observe(text []byte, isNumber bool) {
	whole, fraction, found := bytes.Cut(text, []byte(","))
	c.uneven = c.uneven || len(fraction) != 2
	if !found || !isNumber {
		return
	}
	c.values++
	isPair := len(whole) > 0 && digits(whole) == len(whole) && len(fraction) > 0 && digits(fraction) == len(fraction)
	if !isPair || len(fraction) > 1 && fraction[0] == '0' {
		c.unlikeAList = true
		return
	}
	ascends := len(whole) < len(fraction) || len(whole) == len(fraction) && bytes.Compare(whole, fraction) < 0
	c.unordered = c.unordered || !ascends || whole[0] == '0'
}

// likeMoney reports whether there are several values, and all have two places.
func (c *commas) likeMoney() bool { return c.values > 1 && !c.uneven }

// markDecimals reports whether the column's commas can be trusted to mark decimals, in a
// file in which no point does.
func (c *commas) markDecimals(delimiter byte) bool {
	switch {
	case c.grouped:
		return true
	case c.values == 0 || c.other:
		return false
	case c.unlikeAList || delimiter == ';': // Semicolons are themselves a sign of decimal commas.
		return true
	}
	return c.likeMoney() || c.values > 1 && c.unordered
}
