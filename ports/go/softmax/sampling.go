package softmax

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"
)

// Filters holds the settings of the filter steps. Start from NoFilters: a TopP of 0 is an error.
type Filters struct {
	TopK  int
	TopP  float64
	MinP  float64
	Order []string

	Penalties
}

// NoFilters has every step off, in the default order.
func NoFilters() Filters {
	return Filters{TopP: 1, Order: []string{"temperature", "top_k", "top_p", "min_p"}}
}

func (f Filters) valid() bool {
	return f.TopK >= 0 && f.TopP > 0 && f.TopP <= 1 && f.MinP >= 0 && f.MinP <= 1
}

// Filter gives the probabilities after filtering, and 0 for what was removed (FIL-1).
// A temperature of 0 is greedy.
func Filter(logits []float64, o Options, f Filters) ([]float64, error) {
	isGreedy := o.Temperature == 0
	if isGreedy {
		o.Temperature = 1
	}
	if _, err := weigh(logits, o); err != nil {
		return nil, err
	}
	logits, ok := f.adjusted(logits, f.Order, o.Temperature)
	if !ok || !f.valid() {
		return nil, ErrInvalidFilter
	}
	o.Masked = true // a bias can remove a candidate

	// Every step keeps a prefix of the ranking. Masks come last, and weigh nothing.
	ranking, left := make([]int, len(logits)), make([]float64, len(logits))
	for i := range ranking {
		ranking[i] = i
	}
	slices.SortFunc(ranking, func(i, j int) int { return cmp.Compare(logits[j], logits[i]) })
	for rank, i := range ranking {
		left[rank] = logits[i]
	}
	if isGreedy { // GRE-1
		left = left[:1]
	}
	seen := Options{Temperature: 1, Masked: true} // FIL-5: the temperature that a step sees
	for _, step := range f.Order {
		switch {
		case step == "temperature":
			seen.Temperature = o.Temperature
		case step == "top_k" && f.TopK > 0:
			left = left[:min(f.TopK, len(left))]
		case step == "top_p" && f.TopP < 1:
			w, _ := weigh(left, seen) // a prefix of a valid row is valid
			count := 0
			for mass := 0.0; mass < f.TopP && count < len(left); count++ {
				mass += w.weights[count] / w.total
			}
			left = left[:count]
		case step == "min_p":
			w, _ := weigh(left, seen)
			left = left[:sort.Search(len(left), func(i int) bool { return w.weights[i] < f.MinP })]
		}
	}
	probabilities, err := Softmax(left, o)
	result := make([]float64, len(logits))
	for rank, p := range probabilities {
		result[ranking[rank]] = p
	}
	return result, err
}

// Sample draws indexes independently from Filter's result (SAM-1, SAM-2).
func Sample(logits []float64, draws int, o Options, f Filters, random *rand.Rand) ([]int, error) {
	uniforms := make([]float64, max(draws, 0))
	for i := range uniforms {
		uniforms[i] = random.Float64()
	}
	return SampleAt(logits, uniforms, o, f)
}

// SampleAt gives an index for each variate, which is from 0 up to, but not including, 1 (SAM-3).
func SampleAt(logits, uniforms []float64, o Options, f Filters) ([]int, error) {
	cumulative, err := Filter(logits, o, f)
	if err != nil {
		return nil, err
	}
	total := 0.0
	for i, p := range cumulative {
		total += p
		cumulative[i] = total
	}
	indexes := make([]int, len(uniforms))
	for draw := range indexes {
		// The first index whose mass passes the variate. A removed candidate adds none, so is not it.
		variate := uniforms[draw] * total
		indexes[draw] = sort.Search(len(logits), func(i int) bool { return cumulative[i] > variate })
	}
	return indexes, nil
}
