package decode

import (
	"math/big"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
)

// A timeLayout is one of the time package, and the order that it needs to be given.
type timeLayout struct {
	text  string
	order DateOrder
}

var timeLayouts = []timeLayout{
	{time.RFC3339Nano, 0},
	{time.RFC1123Z, 0},
	{time.DateOnly, 0},
	{"2006-01-02 15:04:05.999999999", 0},
	{"2006-01-02 15:04 -07:00", 0},
	{"20060102T150405Z0700", 0},
	{"2006/1/2 15:04", 0},
	{"2 January 2006", 0},
	{"02-Jan-2006 15:04:05", 0},
	{"Monday, January 2, 2006 at 3:04 PM", 0},
	{"02.01.2006 15:04:05,000", DayFirst},
	{"2/1/2006", DayFirst},
	{"1/2/2006 3:04:05 pm", MonthFirst},
}

var timestampTypes = []*arrow.TimestampType{
	{Unit: arrow.Microsecond, TimeZone: "UTC"},
	{Unit: arrow.Nanosecond, TimeZone: "UTC"},
	{Unit: arrow.Millisecond, TimeZone: "UTC"},
}

func readTimestamp(t *testing.T, dt *arrow.TimestampType, text string, opts Options) (time.Time, error) {
	values, err := read(t, dt, text, style{Options: &opts, order: opts.DateOrder})
	if err != nil {
		return time.Time{}, err
	}
	return values.(*array.Timestamp).Value(0).ToTime(dt.Unit), nil
}

// checkLayout checks that what the time package reads is read alike or not at all, and
// always if that package would write it so.
func checkLayout(t *testing.T, dt *arrow.TimestampType, text string, l timeLayout) {
	want, err := time.Parse(l.text, text)
	if err != nil {
		return
	}
	got, err := readTimestamp(t, dt, text, Options{DateOrder: l.order})
	if err == nil {
		require.Equal(t, want.UTC().Truncate(dt.Unit.Multiplier()), got, "%q", text)
		return
	}
	_, offset := want.Zone()
	fits := dt.Unit != arrow.Nanosecond || want.Year() > 1677 && want.Year() < 2262
	withinADay := max(offset, -offset) < secondsPerDay
	require.False(t, fits && withinADay && want.Format(l.text) == text, "%v", err)
}

// checkOrder checks that a time is read with no order only if no order reads it otherwise.
func checkOrder(t *testing.T, dt *arrow.TimestampType, text string) {
	got, err := readTimestamp(t, dt, text, Options{})
	if err != nil {
		return
	}
	for _, order := range []DateOrder{DayFirst, MonthFirst} {
		if other, err := readTimestamp(t, dt, text, Options{DateOrder: order}); err == nil {
			require.Equal(t, other, got, "%q", text)
		}
	}
	if day, err := read(t, date, text, style{}); err == nil {
		require.Less(t, got.Sub(day.(*array.Date32).Value(0).ToTime()).Abs(), 24*time.Hour, "%q", text)
	}
}

// checkPlace checks that the clocks of a place give back an instant, unless they
// show the same at another.
func checkPlace(t *testing.T, at time.Time, place *time.Location) {
	wall := at.In(place).Format(time.DateTime)
	repeated := false
	start, end := at.In(place).ZoneBounds()
	for _, neighbour := range []time.Time{start.Add(-time.Second), end} {
		_, here := at.In(place).Zone()
		_, there := neighbour.In(place).Zone()
		twin := at.Add(time.Duration(here-there) * time.Second)
		repeated = repeated || here != there && twin.In(place).Format(time.DateTime) == wall
	}
	got, err := readTimestamp(t, timestampTypes[0], wall, Options{Location: place})
	if repeated {
		require.ErrorIs(t, err, errClockChange)
		return
	}
	require.NoError(t, err)
	require.Equal(t, at.UTC(), got)
}

// checkEpoch checks a count since 1970 against exact arithmetic.
func checkEpoch(t *testing.T, dt *arrow.TimestampType, text string, unit time.Duration) {
	values, err := read(t, dt, text, style{Options: &Options{EpochUnit: unit}})
	text = strings.TrimSpace(text)
	if err != nil || !plainNumber.MatchString(text) || hugeExponent.MatchString(text) {
		return
	}
	exact, _ := new(big.Rat).SetString(text)
	exact.Mul(exact, big.NewRat(int64(unit), int64(dt.Unit.Multiplier())))
	got := big.NewInt(int64(values.(*array.Timestamp).Value(0)))
	require.Equal(t, new(big.Int).Quo(exact.Num(), exact.Denom()).String(), got.String(), "%q", text)
}

func checkTimeOfDay(t *testing.T, text string) {
	for _, layout := range []string{"15:04:05.999999999", "15:04", "3:04:05 PM"} {
		want, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		values, err := read(t, arrow.FixedWidthTypes.Time64ns, text, style{})
		if err != nil {
			require.NotEqual(t, want.Format(layout), text, "%v", err)
			continue
		}
		sinceMidnight := want.Sub(want.Truncate(24 * time.Hour))
		require.EqualValues(t, sinceMidnight, values.(*array.Time64).Value(0), "%q", text)
	}
}

// checkISO checks the quick way to read a time against the general one.
func checkISO(t *testing.T, text string) {
	var quick stamp
	if isoStamp([]byte(text), &quick) {
		general, err := spelledStamp([]byte(text), 0)
		require.NoError(t, err, text)
		require.Equal(t, general, quick, text)
	}
}

func TestEveryDayIsCountedAsTheStandardLibraryDoes(t *testing.T) {
	for year := range uint(10000) {
		for month := range uint(14) {
			for _, day := range []uint{0, 1, 28, 29, 30, 31, 32} {
				at := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
				exists := at.Month() == time.Month(month) && at.Day() == int(day)
				if isDay(year, month, day) != exists || exists && daysSince1970(year, month, day)*secondsPerDay != at.Unix() {
					t.Fatalf("%d-%d-%d", year, month, day)
				}
			}
		}
	}
}

func FuzzTimesAgreeWithTheStandardLibrary(f *testing.F) {
	// Lord Howe moves its clocks by half an hour. Apia left out a day, and Kwajalein had one twice.
	var places []*time.Location
	for _, name := range []string{"Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia", "Pacific/Kwajalein"} {
		place, err := time.LoadLocation(name)
		require.NoError(f, err)
		places = append(places, place)
	}
	clocksGoBack := time.Date(2026, 10, 25, 0, 30, 0, 5e8, time.UTC)
	for i, l := range timeLayouts {
		f.Add(clocksGoBack.In(places[1]).Format(l.text), int32(clocksGoBack.Unix()/60), uint8(i))
	}
	f.Add("-1780480800.5e1", int32(0), uint8(1))
	f.Add("2024-02-29 23:59:59.123456789-09:30", int32(0), uint8(0))
	f.Add("2026-06-03T10:00:00.5+01", int32(0), uint8(0))
	f.Add("12:00:01 AM", int32(-132000), uint8(3))
	units := []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	f.Fuzz(func(t *testing.T, text string, minutes int32, choice uint8) {
		dt := timestampTypes[int(choice)%len(timestampTypes)]
		for _, l := range timeLayouts {
			checkLayout(t, dt, text, l)
		}
		checkISO(t, text)
		checkOrder(t, dt, text)
		checkEpoch(t, dt, text, units[int(choice)%len(units)])
		checkTimeOfDay(t, text)

		const centuries = 200 * 365 * 24 * 60
		at := time.Unix(int64(minutes%centuries)*60, 0)
		place := places[int(choice)%len(places)]
		checkPlace(t, at, place)
		l := timeLayouts[int(choice)%len(timeLayouts)]
		checkLayout(t, dt, at.In(place).Format(l.text), l)
	})
}
