package decode

// isoStamp reads the spellings that programs mostly write, several times as quickly as
// [spelledStamp] does: 2026-06-03, perhaps with 10:00:00, a fraction, and Z, +01 or +01:00.
func isoStamp(text []byte, s *stamp) bool {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return false
	}
	century, year := twoDigits(text[0], text[1]), twoDigits(text[2], text[3])
	month, day := twoDigits(text[5], text[6]), twoDigits(text[8], text[9])
	if century > 99 || year > 99 || !isDay(100*century+year, month, day) {
		return false
	}
	s.days = daysSince1970(100*century+year, month, day)
	if len(text) == 10 {
		return true
	}
	if len(text) < 19 || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || text[16] != ':' {
		return false
	}
	hour, minute, second := twoDigits(text[11], text[12]), twoDigits(text[14], text[15]), twoDigits(text[17], text[18])
	if hour > 23 || minute > 59 || second > 59 {
		return false
	}
	s.nanos, s.hasTime = int64(hour*3600+minute*60+second)*1e9, true
	rest := text[19:]
	if len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
		fraction, n := 0, 1
		for ; n < len(rest) && n <= 9 && isDigit(rest[n]); n++ {
			fraction = 10*fraction + int(rest[n]-'0')
		}
		s.nanos += int64(fraction) * int64(powersOfTen[10-n])
		rest = rest[n:]
	}
	return isoZone(rest, s)
}

func isoZone(text []byte, s *stamp) bool {
	s.hasZone = len(text) > 0
	var minutes uint
	switch {
	case len(text) < 3:
		return len(text) == 0 || string(text) == "Z"
	case len(text) == 6 && text[3] == ':':
		minutes = twoDigits(text[4], text[5])
	case len(text) != 3:
		return false
	}
	hours := twoDigits(text[1], text[2])
	s.offset = int64(hours*3600 + minutes*60)
	if text[0] == '-' {
		s.offset = -s.offset
	}
	return (text[0] == '+' || text[0] == '-') && hours < 24 && minutes < 60
}

// twoDigits returns more than 99 for anything else.
func twoDigits(tens, ones byte) uint {
	if !isDigit(ones) {
		return 100
	}
	return 10*uint(tens-'0') + uint(ones-'0')
}

func isDay(year, month, day uint) bool {
	if month < 1 || month > 12 || day < 1 {
		return false
	}
	const lengths = "\x1F\x1C\x1F\x1E\x1F\x1E\x1F\x1F\x1E\x1F\x1E\x1F"
	return day <= uint(lengths[month-1]) || day == 29 && year%4 == 0 && (year%100 != 0 || year%400 == 0)
}

// daysSince1970 counts in years that begin in March, so that a leap day comes last, and
// from 400 years before the year 0, so that nothing is negative.
func daysSince1970(year, month, day uint) int64 {
	const daysTo1970 = 146097 + 719468
	year += 400
	if month < 3 {
		year, month = year-1, month+12
	}
	return int64(365*year+year/4-year/100+year/400+(153*(month-3)+2)/5+day-1) - daysTo1970
}
