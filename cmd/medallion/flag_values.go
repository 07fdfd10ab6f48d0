package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// An ageValue is a flag's duration, which may begin with whole days.
type ageValue time.Duration

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(\d.*)?$`)

func (a *ageValue) Set(text string) error {
	var days int
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ = strconv.Atoi(m[1])
		text = "0s" + m[2]
	}
	rest, err := time.ParseDuration(text)
	age := time.Duration(days)*24*time.Hour + rest
	if err != nil || age < 0 {
		return errors.New("write an age such as 2d, 36h or 90m")
	}
	*a = ageValue(age)
	return nil
}

func (a *ageValue) Type() string { return "age" }

func (a *ageValue) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

// A sizeValue is a flag's number of bytes, which may have a unit.
type sizeValue int64

var (
	sizeWithUnit = regexp.MustCompile(`^(\d+) ?([a-z]*)$`)
	sizeUnits    = map[string]int64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

func (s *sizeValue) Set(text string) error {
	if m := sizeWithUnit.FindStringSubmatch(strings.ToLower(text)); m != nil {
		n, err := strconv.ParseInt(m[1], 10, 64)
		if unit := sizeUnits[m[2]]; err == nil && n > 0 && unit > 0 && n <= math.MaxInt64/unit {
			*s = sizeValue(n * unit)
			return nil
		}
	}
	return errors.New("write a size such as 128MiB or 2GB")
}

func (s *sizeValue) Type() string   { return "size" }
func (s *sizeValue) String() string { return strconv.FormatInt(int64(*s), 10) }
