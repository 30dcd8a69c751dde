// Package softmax computes softmax and what is built on it, at the spec's strict grade.
package softmax

import "math"

// Error is invalid input. Its text is the spec's code.
type Error string

func (e Error) Error() string { return string(e) }

// The errors, in the order in which they win (ERR-7).
const (
	ErrEmptyLogits        Error = "empty_logits"
	ErrInvalidTemperature Error = "invalid_temperature"
	ErrNonFiniteLogit     Error = "non_finite_logit"
	ErrAllMasked          Error = "all_masked"
	ErrInvalidTarget      Error = "invalid_target"
	ErrInvalidFilter      Error = "invalid_filter"
	ErrInvalidLoss        Error = "invalid_loss"
)

// Options applies to every operation. Temperature has no default: 0 is an error.
type Options struct {
	Temperature float64
	Masked      bool // whether -Inf is a removed candidate, and not an error
}

// Candidate pairs a logit with its probability.
type Candidate struct {
	Logit       float64
	Probability float64
}

// sum is Kahan's (ALG-7), for finite terms.
type sum struct{ total, excess float64 }

func (s *sum) add(term float64) {
	term -= s.excess
	next := s.total + term
	s.total, s.excess = next, next-s.total-term
}

// each lists value(i) for i below n.
func each(n int, value func(i int) float64) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// weighed holds the steps that every operation shares.
type weighed struct {
	gaps, weights         []float64
	peak, total, logTotal float64
}

func weigh(logits []float64, o Options) (weighed, error) {
	if len(logits) == 0 {
		return weighed{}, ErrEmptyLogits
	}
	if !(o.Temperature > 0) || math.IsInf(o.Temperature, 1) {
		return weighed{}, ErrInvalidTemperature
	}
	top := 0
	for i, z := range logits {
		if math.IsNaN(z) || math.IsInf(z, 1) || math.IsInf(z, -1) && !o.Masked {
			return weighed{}, ErrNonFiniteLogit
		}
		if z > logits[top] {
			top = i
		}
	}
	peak := logits[top]
	if math.IsInf(peak, -1) {
		return weighed{}, ErrAllMasked
	}
	scale := 1.0
	if o.Temperature > 1 {
		scale = 0.5 // ALG-8: z - m can overflow where (z - m)/T does not
	}
	gaps, weights := make([]float64, len(logits)), make([]float64, len(logits))
	var rest sum // without the top weight, which would round a small rest away (ALG-6)
	for i, z := range logits {
		// The conversions forbid a fused multiply-add, which would round the two halves unequally.
		gaps[i] = (float64(z*scale) - float64(peak*scale)) / (o.Temperature * scale)
		weights[i] = math.Exp(gaps[i])
		if i != top {
			rest.add(weights[i])
		}
	}
	return weighed{gaps, weights, peak, 1 + rest.total, math.Log1p(rest.total)}, nil
}

// Softmax gives the probabilities (SM-1).
func Softmax(logits []float64, o Options) ([]float64, error) {
	w, err := weigh(logits, o)
	for i := range w.weights {
		w.weights[i] /= w.total
	}
	return w.weights, err
}

// LogSoftmax gives the log-probabilities (LSM-1).
func LogSoftmax(logits []float64, o Options) ([]float64, error) {
	w, err := weigh(logits, o)
	for i := range w.gaps {
		w.gaps[i] -= w.logTotal
	}
	return w.gaps, err
}

// LogSumExp gives log Σ exp(z/T) (LSE-1), which is -Inf if every logit is masked (MASK-2).
func LogSumExp(logits []float64, o Options) (float64, error) {
	w, err := weigh(logits, o)
	if err == ErrAllMasked {
		return math.Inf(-1), nil
	}
	if err != nil {
		return 0, err
	}
	return w.peak/o.Temperature + w.logTotal, nil
}

// CrossEntropy gives the loss for the class target, counted from 0 (CE-1).
func CrossEntropy(logits []float64, target int, o Options) (float64, error) {
	w, err := weigh(logits, o)
	if err != nil {
		return 0, err
	}
	if target < 0 || target >= len(logits) {
		return 0, ErrInvalidTarget
	}
	return w.logTotal - w.gaps[target], nil
}

// Entropy gives the entropy in nats (ENT-1).
func Entropy(logits []float64, o Options) (float64, error) {
	w, err := weigh(logits, o)
	if err != nil {
		return 0, err
	}
	var weighted sum
	for i, weight := range w.weights {
		if weight > 0 { // ENT-2: its gap may be -Inf
			weighted.add(weight * w.gaps[i])
		}
	}
	return w.logTotal - weighted.total/w.total, nil
}

// Candidates gives one row for each logit.
func Candidates(logits []float64, o Options) ([]Candidate, error) {
	probabilities, err := Softmax(logits, o)
	var rows []Candidate
	for i, p := range probabilities {
		rows = append(rows, Candidate{logits[i], p})
	}
	return rows, err
}
