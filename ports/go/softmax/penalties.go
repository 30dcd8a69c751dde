package softmax

import (
	"math"
	"slices"
)

// Penalties holds what changes the logits before any is removed. Its zero value changes nothing.
type Penalties struct {
	LogitBias  map[int]float64
	Repetition *float64
	Presence   float64
	Frequency  float64
	History    []int
	Window     *int // how many of the last count; nil is all
}

var (
	adjustments = []string{"logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"}
	cuts        = []string{"top_k", "top_p", "min_p"}
)

// wholeOrder puts first the adjustments that the order leaves out, and says if it is valid (ADJ-5).
func wholeOrder(order []string) ([]string, bool) {
	named := func(step string) bool { return slices.Contains(order, step) }
	whole := append(slices.DeleteFunc(slices.Clone(adjustments), named), order...)
	hasCut := false
	for _, step := range whole {
		hasCut = hasCut || slices.Contains(cuts, step)
		if hasCut && slices.Contains(adjustments, step) {
			return nil, false
		}
	}
	missing := func(step string) bool { return !named(step) }
	return whole, len(whole) == 8 && named("temperature") && !slices.ContainsFunc(cuts, missing)
}

func (p Penalties) valid(n int) bool {
	outside := func(i int) bool { return i < 0 || i >= n }
	finite := func(x float64) bool { return math.Abs(x) < math.Inf(1) }
	for i, bias := range p.LogitBias {
		if outside(i) || !(bias < math.Inf(1)) {
			return false
		}
	}
	return (p.Repetition == nil || *p.Repetition > 0 && finite(*p.Repetition)) &&
		finite(p.Presence) && finite(p.Frequency) && (p.Window == nil || *p.Window >= 0) &&
		!slices.ContainsFunc(p.History, outside)
}

// adjusted gives a new row (ADJ-1 to ADJ-5), or false for ERR-6.
func (p Penalties) adjusted(logits []float64, order []string, temperature float64) ([]float64, bool) {
	whole, ok := wholeOrder(order)
	if !ok || !p.valid(len(logits)) {
		return nil, false
	}
	z, recent, counts := slices.Clone(logits), p.History, map[int]float64{}
	if p.Window != nil {
		recent = recent[max(len(recent)-*p.Window, 0):]
	}
	for _, i := range recent {
		counts[i]++
	}
	unit := 1.0 // what is added after the temperature is not divided by it
	for _, step := range whole {
		switch step {
		case "temperature":
			unit = temperature
		case "logit_bias":
			for i, bias := range p.LogitBias {
				z[i] += bias * unit
			}
		}
		for i, count := range counts {
			switch {
			case step == "repetition_penalty" && p.Repetition != nil && z[i] > 0:
				z[i] /= *p.Repetition
			case step == "repetition_penalty" && p.Repetition != nil:
				z[i] *= *p.Repetition
			case step == "presence_penalty":
				z[i] -= p.Presence * unit
			case step == "frequency_penalty":
				z[i] -= p.Frequency * count * unit
			}
		}
	}
	return z, math.Abs(slices.Max(z)) < math.Inf(1)
}
