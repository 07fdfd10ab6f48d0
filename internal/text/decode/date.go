package decode

import (
	"errors"
	"strings"
)

// A DateOrder says how to read a date such as 01/02/2026.
type DateOrder uint8

// With no order, a date is read only if both orders agree or just one is possible.
const (
	DayFirst DateOrder = iota + 1
	MonthFirst
)

var (
	errNotDate       = errors.New("is not a date")
	errNotTime       = errors.New("is not a time")
	errAmbiguousDate = errors.New("is ambiguous, since the day or the month may come first; give the date order")
	errShortYear     = errors.New("has no four-digit year, so its century and order are not known")
	errZone          = errors.New("does not end in Z, UTC or an offset such as +01:00")
)

// A stamp is a date and perhaps a time, as written.
type stamp struct {
	days    int64 // since 1970
	nanos   int64 // since midnight
	offset  int64 // in seconds east of UTC
	hasTime bool
	hasZone bool
	order   DateOrder // the order that the spelling shows, if any
}

// A cursor reads a date or time from left to right.
type cursor struct {
	text []byte
	at   int
}

func (c *cursor) done() bool { return c.at == len(c.text) }

func (c *cursor) accept(b byte) bool {
	if c.done() || c.text[c.at] != b {
		return false
	}
	c.at++
	return true
}

// skip passes over any of a set of characters, and reports whether there was one.
func (c *cursor) skip(set string) bool {
	start := c.at
	for !c.done() && !isDigit(c.text[c.at]) && strings.IndexByte(set, c.text[c.at]) >= 0 {
		c.at++
	}
	return c.at > start
}

// number reads up to limit digits.
func (c *cursor) number(limit int) (value, size int) {
	for ; size < limit && !c.done() && isDigit(c.text[c.at]); c.at++ {
		value, size = value*10+int(c.text[c.at]-'0'), size+1
	}
	return value, size
}

// word reads the letters ahead if they are one of words or, given least, a prefix
// of one that is at least so long. It returns that word's position, or -1.
func (c *cursor) word(least int, words ...string) int {
	end := c.at
	for end < len(c.text) && c.text[end]|0x20-'a' < 26 {
		end++
	}
	found := view(c.text[c.at:end])
	for i := 0; found != "" && i < len(words); i++ {
		word := words[i]
		if least > 0 && len(found) >= least && len(found) < len(word) {
			word = word[:len(found)]
		}
		if strings.EqualFold(found, word) {
			c.at = end
			return i
		}
	}
	return -1
}

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
)

func parseStamp(text []byte, order DateOrder) (s stamp, err error) {
	if isoStamp(text, &s) {
		return s, nil
	}
	return spelledStamp(text, order)
}

// spelledStamp reads any usual spelling of a date, perhaps with a time.
func spelledStamp(text []byte, order DateOrder) (s stamp, err error) {
	c := cursor{text: text}
	if err = c.date(&s, order); err != nil && !errors.Is(err, errAmbiguousDate) || c.done() {
		return s, err
	}
	if !c.accept('T') && !c.accept('t') {
		if !c.skip(" ,") {
			return s, errNotDate
		}
		c.word(0, "at")
		c.skip(" ")
	}
	if s.nanos, s.hasTime = c.clock(); !s.hasTime {
		return s, errNotDate
	}
	if c.done() {
		return s, err
	}
	if s.offset, s.hasZone = c.zone(); !s.hasZone {
		return s, errZone
	}
	return s, err
}

// A datePart is a number of some digits, or with size 0 a month's name.
type datePart struct{ value, size int }

func (c *cursor) dateParts() (parts [3]datePart, ok bool) {
	if n := digits(c.text); n == 8 {
		for i, size := range [...]int{4, 2, 2} {
			parts[i].value, parts[i].size = c.number(size)
		}
		return parts, true
	} else if n == 0 && c.word(3, weekdays...) >= 0 {
		c.skip(" ,.")
	}
	for i := range parts {
		if i > 0 && !c.skip("-/., ") {
			return parts, false
		}
		parts[i].value, parts[i].size = c.number(4)
		if parts[i].size == 0 {
			parts[i].value = c.word(3, months...) + 1
			if parts[i].value == 0 {
				return parts, false
			}
		} else if i < 2 && !c.done() && c.text[c.at] > '9' {
			c.word(0, "st", "nd", "rd", "th")
		}
	}
	return parts, true
}

func (c *cursor) date(s *stamp, order DateOrder) error {
	parts, ok := c.dateParts()
	year := parts[2]
	month, day := parts[1], parts[0]
	var err error
	switch {
	case !ok:
		return errNotDate
	case parts[0].size == 4:
		year, day = parts[0], parts[2]
	case year.size == 2 && day.size <= 2 && month.size <= 2:
		return errShortYear
	case month.size == 0:
	case day.size == 0:
		month, day = day, month
	default:
		switch {
		case day.value > 12:
			s.order = DayFirst
		case month.value > 12:
			s.order = MonthFirst
		case order == 0 && day.value != month.value:
			err = errAmbiguousDate
		}
		if order == MonthFirst || order == 0 && s.order == MonthFirst {
			month, day = day, month
		}
	}
	wellSized := year.size == 4 && month.size <= 2 && day.size <= 2 && day.size != 0
	if !wellSized || !isDay(uint(year.value), uint(month.value), uint(day.value)) {
		return errNotDate
	}
	s.days = daysSince1970(uint(year.value), uint(month.value), uint(day.value))
	return err
}

// clock reads a time of day.
func (c *cursor) clock() (nanos int64, ok bool) {
	var second, fraction int
	hour, hourSize := c.number(2)
	colons := c.accept(':')
	minute, size := c.number(2)
	if hourSize == 0 || size != 2 {
		return 0, false
	}
	if !colons || c.accept(':') {
		if second, size = c.number(2); size != 2 {
			return 0, false
		}
		if c.accept('.') || c.accept(',') {
			if fraction, size = c.number(9); size == 0 {
				return 0, false
			}
			fraction *= int(powersOfTen[9-size])
			c.at += digits(c.text[c.at:])
		}
	}
	if !c.done() && c.text[c.at] != 'Z' {
		before := c.at
		c.skip(" \u00A0\u202F")
		switch half := c.word(0, "am", "pm"); {
		case half < 0:
			c.at = before
		case hour < 1 || hour > 12:
			return 0, false
		default:
			hour = hour%12 + 12*half
		}
	}
	return int64(hour*3600+minute*60+second)*1e9 + int64(fraction), hour < 24 && minute < 60 && second < 60
}

// zone reads the rest as an offset from UTC. Abbreviations such as CST are not
// read, since each stands for several.
func (c *cursor) zone() (offset int64, ok bool) {
	if c.accept('Z') {
		return 0, c.done()
	}
	c.skip(" ")
	if c.word(0, "z", "utc", "gmt") >= 0 && c.done() {
		return 0, true
	}
	west := c.accept('-')
	if !west && !c.accept('+') {
		return 0, false
	}
	hours, hourSize := c.number(2)
	colon := c.accept(':')
	minutes, size := c.number(2)
	offset = int64(hours*3600 + minutes*60)
	if west {
		offset = -offset
	}
	if c.skip(" ") && offset == 0 {
		c.word(0, "utc")
	}
	return offset, c.done() && hourSize > 0 && (size == 2 || size == 0 && !colon) && hours < 24 && minutes < 60
}

// IsDate reports whether text spells a date, perhaps with a time.
func IsDate(text []byte) bool {
	_, err := parseStamp(text, DayFirst)
	return err == nil
}
