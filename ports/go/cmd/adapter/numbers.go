package main

import (
	"encoding/binary"
	"encoding/json"
	"math"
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

// floats is an array in either of the wire's forms.
type floats struct {
	values   []float64
	isPacked bool
}

func (f *floats) UnmarshalJSON(text []byte) error {
	if f.isPacked = text[0] == '{'; f.isPacked {
		var p packed
		err := json.Unmarshal(text, &p)
		f.values = make([]float64, len(p.Bytes)/8)
		for i := range f.values {
			f.values[i] = math.Float64frombits(binary.LittleEndian.Uint64(p.Bytes[8*i:]))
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

// like gives values in the same form as f.
func (f floats) like(values []float64) any {
	if f.isPacked {
		bytes := make([]byte, 0, 8*len(values))
		for _, value := range values {
			bytes = binary.LittleEndian.AppendUint64(bytes, math.Float64bits(value))
		}
		return packed{bytes}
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
