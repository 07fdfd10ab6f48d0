package decode

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// unsortableTime matches the times whose text does not begin with their largest unit,
// or counts it in an order of its own.
var unsortableTime = regexp.MustCompile(`(?i)` +
	`^\d\d?[/-]\d\d?[/-]\d\d(\d\d)?\b|^\d\d\.\d\d\.\d\d(\d\d)?\b|^\d\d[/.-](19|20)\d\d$|` +
	`(^|[\d ./-])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ ,./-]+\d|` +
	`^\d\d?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\d\d|` +
	`:\d\d ?[ap]m\b`)

// widths is what tells whether values sort as a reader would sort them.
type widths struct {
	first          []byte
	other          []byte // the first value that has another length
	someHaveDigits bool

	fewestPlaces []byte // of the values with a point
	padded       []byte // the value with the most places whose last is a zero
}

func (w *widths) observe(text []byte) {
	switch {
	case w.first == nil:
		w.first = append([]byte{}, text...)
	case w.other == nil && len(text) != len(w.first):
		w.other = append([]byte{}, text...)
	}
	for i := 0; !w.someHaveDigits && i < len(text); i++ {
		w.someHaveDigits = isDigit(text[i])
	}
	n := places(text)
	if n == 0 {
		return
	}
	if w.fewestPlaces == nil || n < places(w.fewestPlaces) {
		w.fewestPlaces = bytes.Clone(text)
	}
	if text[len(text)-1] == '0' && n > places(w.padded) {
		w.padded = bytes.Clone(text)
	}
}

// places returns how many digits follow the point in a value such as 1.10, or else 0.
func places(text []byte) int {
	const longestMajor = 4 // a year
	point := digits(text)
	if point > longestMajor || point == len(text) || text[point] != '.' {
		return 0
	}
	if fraction := text[point+1:]; digits(fraction) == len(fraction) {
		return len(fraction)
	}
	return 0
}

// doubtAsText returns why the values cannot be trusted to sort as text, if they cannot.
func (w *widths) doubtAsText() error {
	switch {
	case w.first == nil:
		return errors.New("it has no value that shows its type")
	case w.other != nil && w.someHaveDigits:
		const message = "its values, such as %q and %q, are not all numbers or all times, and as text 9 comes after 10"
		return fmt.Errorf(message, excerpt(w.first), excerpt(w.other))
	case unsortableTime.Match(w.first):
		const message = "its values, such as %q, cannot all be read as times, and as text they are not in the order of time"
		return fmt.Errorf(message, excerpt(w.first))
	}
	return nil
}

// doubtAsFloat tells release numbers from fractions, which programs write either
// with a fixed number of places or without a last zero.
func (w *widths) doubtAsFloat() error {
	if places(w.padded) <= places(w.fewestPlaces) {
		return nil
	}
	const message = "its values, such as %q and %q, may number releases, and as fractions 1.9 comes after 1.10"
	return fmt.Errorf(message, excerpt(w.fewestPlaces), excerpt(w.padded))
}
