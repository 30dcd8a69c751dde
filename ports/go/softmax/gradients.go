package softmax

import "math"

// Sum adds terms that may be +Inf, which Kahan's sum alone would make NaN of.
func Sum(terms []float64) float64 {
	var total sum
	for _, term := range terms {
		if math.IsInf(term, 1) {
			return term
		}
		total.add(term)
	}
	return total.total
}

// back gives the gradient with respect to the logits, from that with respect to z/T (GRAD-8).
func back(logits []float64, o Options, pulled func(i int) float64) []float64 {
	return each(len(logits), func(i int) float64 {
		if math.IsInf(logits[i], -1) {
			return 0
		}
		return pulled(i) / o.Temperature
	})
}

// SoftmaxBackward gives the logits' gradient, from the probabilities' (GRAD-1).
func SoftmaxBackward(logits, upstream []float64, o Options) ([]float64, error) {
	p, err := Softmax(logits, o)
	mean := Sum(each(len(p), func(i int) float64 { return p[i] * upstream[i] }))
	return back(logits[:len(p)], o, func(i int) float64 { return p[i] * (upstream[i] - mean) }), err
}

// LogSoftmaxBackward gives the logits' gradient, from the log-probabilities' (GRAD-2).
func LogSoftmaxBackward(logits, upstream []float64, o Options) ([]float64, error) {
	p, err := Softmax(logits, o)
	total := Sum(upstream)
	return back(logits[:len(p)], o, func(i int) float64 { return upstream[i] - p[i]*total }), err
}

// LogSumExpBackward gives the logits' gradient, from the logsumexp's (GRAD-3).
func LogSumExpBackward(logits []float64, upstream float64, o Options) ([]float64, error) {
	p, err := Softmax(logits, o)
	return back(logits[:len(p)], o, func(i int) float64 { return p[i] * upstream }), err
}

// EntropyBackward gives the logits' gradient, from the entropy's (GRAD-5).
func EntropyBackward(logits []float64, upstream float64, o Options) ([]float64, error) {
	w, err := weigh(logits, o)
	if err != nil {
		return nil, err
	}
	nats, err := Entropy(logits, o)
	return back(logits, o, func(i int) float64 {
		if w.weights[i] == 0 { // its gap may be -Inf
			return 0
		}
		return w.weights[i] / w.total * (w.logTotal - w.gaps[i] - nats) * upstream
	}), err
}
