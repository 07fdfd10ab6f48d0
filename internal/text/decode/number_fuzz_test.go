package decode

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
)

// read returns an array of the one value that text spells.
func read(t *testing.T, dt arrow.DataType, text string, s style) (arrow.Array, error) {
	c, err := newColumn(optional("v", dt), "v", &padding{})
	require.NoError(t, err)
	if err := c.addText([]byte(text), &s); err != nil {
		return nil, err
	}
	return c.array(memory.DefaultAllocator), nil
}

var numberTypes = []arrow.DataType{
	arrow.PrimitiveTypes.Int8,
	arrow.PrimitiveTypes.Int32,
	long,
	arrow.PrimitiveTypes.Uint16,
	arrow.PrimitiveTypes.Uint64,
	arrow.PrimitiveTypes.Float32,
	double,
	money,
	&arrow.Decimal128Type{Precision: 38},
	&arrow.Decimal128Type{Precision: 38, Scale: 38},
}

var numberStyles = []style{{mark: '.'}, {mark: ','}, {}, {doubtPoint: true}, {json: true}}

// readNumber returns a value as a fraction, or else as NaN or an infinity.
func readNumber(t *testing.T, dt arrow.DataType, text string, s style) (string, error) {
	values, err := read(t, dt, text, s)
	if err != nil {
		return "", err
	}
	switch values := values.(type) {
	case *array.Float32:
		return fraction(float64(values.Value(0))), nil
	case *array.Float64:
		return fraction(values.Value(0)), nil
	case *array.Decimal128:
		return new(big.Rat).SetFrac(values.Value(0).BigInt(), tenTo(dt.(arrow.DecimalType).GetScale())).RatString(), nil
	}
	return values.ValueStr(0), nil
}

func fraction(v float64) string {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	return new(big.Rat).SetFloat64(v).RatString()
}

func tenTo(power int32) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil)
}

var (
	plainNumber  = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}`)
	otherMinus   = regexp.MustCompile(`^(?:\x{2212}(.+)|\((.*)\)|(.+)-)$`)
)

const noMark = -1

// plainly returns a number as Go would write it, given its decimal mark.
func plainly(text string, mark rune) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == mark:
			return '.'
		case strings.ContainsRune(groupSeparators, r):
			return -1
		}
		return r
	}, otherMinus.ReplaceAllString(text, "-$1$2$3"))
}

// wantNumber is readNumber by strconv and math/big. It returns "" for what a type cannot hold.
func wantNumber(dt arrow.DataType, text string) string {
	bits := dt.(arrow.FixedWidthDataType).BitWidth()
	if arrow.IsFloating(dt.ID()) {
		v, err := strconv.ParseFloat(text, bits)
		if err != nil || !plainNumber.MatchString(text) && !math.IsNaN(v) && !math.IsInf(v, 0) {
			return ""
		}
		return fraction(v)
	}
	if !plainNumber.MatchString(text) {
		return ""
	}
	exact, _ := new(big.Rat).SetString(text)
	var err error
	switch decimal, isDecimal := dt.(arrow.DecimalType); {
	case isDecimal:
		scaled := new(big.Rat).Mul(exact, new(big.Rat).SetInt(tenTo(decimal.GetScale())))
		if !scaled.IsInt() || scaled.Num().CmpAbs(tenTo(decimal.GetPrecision())) >= 0 {
			return ""
		}
	case arrow.IsUnsignedInteger(dt.ID()):
		_, err = strconv.ParseUint(exact.RatString(), 10, bits)
	default:
		_, err = strconv.ParseInt(exact.RatString(), 10, bits)
	}
	if err != nil {
		return ""
	}
	return exact.RatString()
}

// checkMarked checks a number whose decimal mark is known: it is read rightly or not
// at all, and always if it is plain.
func checkMarked(t *testing.T, dt arrow.DataType, text string, s style) {
	got, err := readNumber(t, dt, text, s)
	text = strings.TrimSpace(text)
	mark := '.'
	if s.mark == ',' {
		mark = ','
	}
	want := wantNumber(dt, plainly(text, mark))
	isPlain := plainly(text, mark) == strings.ReplaceAll(text, string(mark), ".")
	if err == nil || isPlain && !errors.Is(err, errRounded) {
		require.Equal(t, want, got, "%q as %s: %v", text, dt, err)
	}
}

// checkUnmarked checks that a number without a known mark is read in the one way that
// it can be. Only a point that nothing puts in doubt is preferred.
func checkUnmarked(t *testing.T, dt arrow.DataType, text string, s style) {
	got, err := readNumber(t, dt, text, s)
	if err != nil {
		return
	}
	byPoint, pointErr := readNumber(t, dt, text, style{mark: '.'})
	byComma, commaErr := readNumber(t, dt, text, style{mark: ','})
	require.Contains(t, []string{byPoint, byComma}, got, "%q as %s", text, dt)
	if pointErr == nil && commaErr == nil && (s.doubtPoint || strings.Contains(text, ",")) {
		require.Equal(t, byPoint, byComma, "%q as %s", text, dt)
	}
}

// checkGuess checks that the type guessed from a value holds it, unless it is in doubt.
func checkGuess(t *testing.T, text string, s style) {
	text = strings.TrimSpace(text)
	if text == "" {
		return
	}
	g := guess{saw: classify([]byte(text), &s)}
	require.Equal(t, classifySpelled([]byte(text), &s), g.saw, "%q", text)
	if g.saw&(sawDate|sawTimestamp) != 0 {
		return
	}
	_, err := read(t, g.dataType(), text, s)
	if g.saw != sawFloat || !errors.Is(err, errAmbiguousNumber) && !errors.Is(err, errRange) {
		require.NoError(t, err)
	}
}

func FuzzNumbersAgreeWithExactArithmetic(f *testing.F) {
	for i, seed := range []string{
		"-120e-1",
		"1.234.567,50",
		"9223372036854775807.0",
		"(12,34,567)",
		"-Infinity",
		"1\u202F234.5-",
		"\u22120,125",
		"18446744073709551615",
		"1.234",
		"-0.0",
		"100.00",
		"20260603",
		"0.00000000000000000000000000000000000001",
	} {
		for kind := range numberTypes {
			f.Add(seed, uint8(kind), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, text string, kind, spelling uint8) {
		dt := numberTypes[int(kind)%len(numberTypes)]
		s := numberStyles[int(spelling)%len(numberStyles)]
		checkGuess(t, text, s)
		tooLongForBig := hugeExponent.MatchString(plainly(text, noMark))
		if s.mark == 0 && !s.json || tooLongForBig {
			checkUnmarked(t, dt, text, s)
		} else {
			checkMarked(t, dt, text, s)
		}
	})
}
