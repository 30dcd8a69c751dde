package softmax

import (
	"cmp"
	"math"
	"slices"
)

// LossSettings are off when they are zero.
type LossSettings struct {
	IgnoreIndex                    *int
	Weight                         []float64
	LabelSmoothing, ZLoss, Softcap float64
	divisor, keptRows              float64
}

func (s LossSettings) ignores(target int) bool {
	return s.IgnoreIndex != nil && target == *s.IgnoreIndex
}

func (s LossSettings) weightOf(class int) float64 {
	if class < 0 || class >= len(s.Weight) {
		return 1
	}
	return s.Weight[class]
}

// Mean gives settings under which the rows' losses add up to their mean (CE-6).
// Soft labels have no targets.
func (s LossSettings) Mean(targets []int, rows int) LossSettings {
	s.divisor, s.keptRows = float64(rows), float64(rows)
	if targets != nil {
		kept := slices.DeleteFunc(slices.Clone(targets), s.ignores)
		s.divisor = Sum(each(len(kept), func(i int) float64 { return s.weightOf(kept[i]) }))
		s.keptRows = float64(len(kept))
	}
	return s
}

// Loss is that of one row. A target is a label of 1 on one class.
type Loss struct {
	weighed
	capped, labels []float64
	isIgnored      bool
	s              LossSettings
	o              Options
}

// HardLoss is against the class target (CE-1).
func HardLoss(logits []float64, target int, s LossSettings, o Options) (Loss, error) {
	labels, isInside := make([]float64, len(logits)), target >= 0 && target < len(logits)
	if isInside {
		labels[target] = 1
	} else if !s.ignores(target) {
		labels = nil // refused after the logits' own errors (ERR-7)
	}
	loss, err := SoftLoss(logits, labels, s, o)
	loss.isIgnored = s.ignores(target) // CE-3
	return loss, err
}

func isNoSize(value float64) bool { return !(value >= 0) || math.IsInf(value, 1) }

// SoftLoss is against a probability for each class (SCE-1).
func SoftLoss(logits, probabilities []float64, s LossSettings, o Options) (Loss, error) {
	n, smoothing := len(logits), s.LabelSmoothing
	capped := each(n, func(i int) float64 {
		if s.Softcap == 0 || isNoSize(s.Softcap) || math.IsInf(logits[i], 0) {
			return logits[i] // CE-8: a mask stays a mask
		}
		return s.Softcap * math.Tanh(logits[i]/s.Softcap)
	})
	w, err := weigh(capped, o)
	if err != nil {
		return Loss{}, err
	}
	isNoShare := func(q float64) bool { return isNoSize(q) || q > 1 }
	if len(probabilities) != n || slices.ContainsFunc(probabilities, isNoShare) {
		return Loss{}, ErrInvalidTarget
	}
	if isNoShare(smoothing) || isNoSize(s.ZLoss) || isNoSize(s.Softcap) ||
		slices.ContainsFunc(s.Weight, isNoSize) || s.Weight != nil && len(s.Weight) != n {
		return Loss{}, ErrInvalidLoss
	}
	labels := each(n, func(i int) float64 { // CE-4, CE-5
		return (probabilities[i]*(1-smoothing) + smoothing/float64(n)) * s.weightOf(i)
	})
	s.divisor, s.keptRows = cmp.Or(s.divisor, 1), cmp.Or(s.keptRows, 1)
	return Loss{weighed: w, capped: capped, labels: labels, s: s, o: o}, nil
}

// labelled sums each label times its |log p| and extra. A label of 0 adds nothing (SCE-2).
func (l Loss) labelled(extra func(label float64) float64) float64 {
	return Sum(each(len(l.labels), func(i int) float64 {
		if l.labels[i] == 0 {
			return 0
		}
		return l.labels[i] * (l.logTotal - l.gaps[i] + extra(l.labels[i]))
	})) / l.s.divisor
}

// level is the logsumexp, if there is a z-loss (CE-7). Otherwise it could overflow for nothing.
func (l Loss) level() float64 {
	if l.s.ZLoss == 0 {
		return 0
	}
	return l.peak/l.o.Temperature + l.logTotal
}

// CrossEntropy gives the loss.
func (l Loss) CrossEntropy() float64 {
	if l.isIgnored {
		return 0
	}
	loss := l.labelled(func(float64) float64 { return 0 })
	return loss + l.level()*l.level()*l.s.ZLoss/l.s.keptRows
}

// KLDivergence gives the loss less the labels' own entropy (KL-1).
func (l Loss) KLDivergence() float64 { return l.labelled(math.Log) }

// Backward gives the logits' gradient, from the loss's (GRAD-4, GRAD-6, GRAD-7).
func (l Loss) Backward(upstream float64) []float64 {
	if l.isIgnored {
		return make([]float64, len(l.capped))
	}
	mass, rate := Sum(l.labels), 2*l.s.ZLoss*l.level()/l.s.keptRows
	return back(l.capped, l.o, func(i int) float64 {
		p, slope := l.weights[i]/l.total, 1.0
		if l.s.Softcap > 0 {
			slope -= math.Pow(l.capped[i]/l.s.Softcap, 2)
		}
		return ((p*mass-l.labels[i])/l.s.divisor + p*rate) * slope * upstream
	})
}
