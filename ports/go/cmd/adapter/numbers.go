package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// number is a float64 whose non-finite values are the wire's strings.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64) // refuses null
	*n = number(value)
	return err
}

func (n number) MarshalJSON() ([]byte, error) {
	switch value := float64(n); {
	case math.IsNaN(value):
		return []byte(`"NaN"`), nil
	case math.IsInf(value, 1):
		return []byte(`"Infinity"`), nil
	case math.IsInf(value, -1):
		return []byte(`"-Infinity"`), nil
	default:
		return strconv.AppendFloat(nil, value, 'g', -1, 64), nil
	}
}

// packed is the wire's base64 form, which encoding/json gives to any []byte.
type packed struct {
	Bytes []byte `json:"base64"`
}

// short is the form of VEC-3. Each of Set is a start, a stop, a step and a value.
type short struct {
	Length int
	Fill   number
	Set    [][4]number
}

func (s short) expand() []float64 {
	values := make([]float64, s.Length)
	for _, r := range append([][4]number{{0, number(s.Length), 1, s.Fill}}, s.Set...) {
		for i := int(r[0]); i < int(r[1]); i += int(r[2]) {
			values[i] = float64(r[3])
		}
	}
	return values
}

// floats is an array in any of the wire's forms.
type floats struct {
	values   []float64
	isPacked bool
}

func (f *floats) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		var long struct {
			packed
			short
		}
		err := json.Unmarshal(text, &long)
		f.unpack(long.Bytes)
		if long.Length > 0 {
			f.values = long.expand()
		}
		return err
	}
	if text[0] != '[' { // a bare number is an array of one
		text = []byte("[" + string(text) + "]")
	}
	var numbers []number
	err := json.Unmarshal(text, &numbers)
	for _, n := range numbers {
		f.values = append(f.values, float64(n))
	}
	return err
}

func (f *floats) unpack(data []byte) {
	f.values, f.isPacked = make([]float64, len(data)/8), true
	for i := range f.values {
		f.values[i] = math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:]))
	}
}

// cutFrom reads the base64 array of this name, if the line has one, and gives the line without it.
// encoding/json would scan its text four times.
func (f *floats) cutFrom(line []byte, name string) []byte {
	before, after, found := bytes.Cut(line, []byte(`"`+name+`":{"base64":"`))
	text, rest, _ := bytes.Cut(after, []byte(`"`))
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if !found || err != nil {
		return line
	}
	f.unpack(data)
	return slices.Concat(before, []byte(`"cut":{`), rest)
}

// like gives values as base64 unless f was a plain array.
func (f floats) like(values []float64) any {
	if f.isPacked {
		data := make([]byte, 0, 8*len(values))
		for _, value := range values {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(value))
		}
		return packed{data}
	}
	numbers := make([]number, len(values))
	for i, value := range values {
		numbers[i] = number(value)
	}
	return numbers
}

// targets is one integer or an array of them.
type targets []int

func (t *targets) UnmarshalJSON(text []byte) error {
	return json.Unmarshal([]byte("["+strings.Trim(string(text), "[]")+"]"), (*[]int)(t))
}
