package softmax

import (
	"errors"
	"slices"
)

// ErrShape reports a shape or an axis that does not fit the logits.
var ErrShape = errors.New("the shape and the axis do not fit the logits")

var precedence = []error{
	ErrEmptyLogits, ErrInvalidTemperature, ErrNonFiniteLogit,
	ErrAllMasked, ErrInvalidTarget, ErrInvalidFilter, ErrInvalidLoss,
}

// RowFunc answers for the row at index, with one value or with one for each logit.
// Its rowOf gives the same row of another array of the logits' shape.
type RowFunc func(row []float64, index int, rowOf func([]float64) []float64) ([]float64, error)

// AlongAxis applies operation to each row of a flat, row-major array (AXIS-1, AXIS-2).
func AlongAxis(logits []float64, shape []int, axis int, operation RowFunc) ([]float64, error) {
	if axis < 0 {
		axis += len(shape)
	}
	if axis < 0 || axis >= len(shape) || product(shape) != len(logits) {
		return nil, ErrShape
	}
	if len(logits) == 0 {
		return nil, ErrEmptyLogits
	}
	length, stride := shape[axis], product(shape[axis+1:])
	rows := len(logits) / length
	result := make([]float64, len(logits))
	var first error
	for index := range rows {
		start := index/stride*stride*length + index%stride
		rowOf := func(array []float64) []float64 {
			return each(length, func(i int) float64 { return array[start+i*stride] })
		}
		answer, err := operation(rowOf(logits), index, rowOf)
		if err != nil {
			if first == nil || slices.Index(precedence, err) < slices.Index(precedence, first) {
				first = err
			}
			continue
		}
		result = result[:rows*len(answer)]
		start = index/stride*stride*len(answer) + index%stride
		for i, value := range answer {
			result[start+i*stride] = value
		}
	}
	if first != nil {
		return nil, first
	}
	return result, nil
}

func product(sizes []int) int {
	total := 1
	for _, size := range sizes {
		total *= size
	}
	return total
}
