package main

import (
	"strings"

	"logitcheck/softmax"
)

// A port of the softmax alone needs nothing in this file.
const (
	trainingOps = `"soft_cross_entropy","kl_divergence","softmax_backward","log_softmax_backward",` +
		`"logsumexp_backward","cross_entropy_backward","entropy_backward",` +
		`"soft_cross_entropy_backward","kl_divergence_backward"`
	trainingFeatures = `"ignore_index","weight","label_smoothing","reduction","z_loss","softcap"`
)

// training holds a request's fields for losses and gradients.
type training struct {
	Probabilities, Upstream, Weight floats
	IgnoreIndex                     *int   `json:"ignore_index"`
	LabelSmoothing                  number `json:"label_smoothing"`
	ZLoss                           number `json:"z_loss"`
	Softcap                         number
	Reduction                       string
}

func (t training) isOn() bool {
	arrays := len(t.Probabilities.values) + len(t.Upstream.values) + len(t.Weight.values)
	return arrays > 0 || t.IgnoreIndex != nil || t.LabelSmoothing != 0 || t.ZLoss != 0 ||
		t.Softcap != 0 || t.Reduction != ""
}

func (r request) answerTraining(shape []int, o softmax.Options) (any, error) {
	s := softmax.LossSettings{
		IgnoreIndex: r.IgnoreIndex, Weight: r.Weight.values, ZLoss: float64(r.ZLoss),
		LabelSmoothing: float64(r.LabelSmoothing), Softcap: float64(r.Softcap),
	}
	if length := shape[(r.Axis+len(shape))%len(shape)]; r.Reduction == "mean" && length > 0 {
		s = s.Mean(r.Target, len(r.Logits.values)/length)
	}
	upstream, isBackward := r.Upstream.values, strings.HasSuffix(r.Op, "_backward")
	result, err := softmax.AlongAxis(r.Logits.values, shape, r.Axis, func(z []float64, row int, rowOf func([]float64) []float64) ([]float64, error) {
		switch r.Op {
		case "softmax_backward":
			return softmax.SoftmaxBackward(z, rowOf(upstream), o)
		case "log_softmax_backward":
			return softmax.LogSoftmaxBackward(z, rowOf(upstream), o)
		case "logsumexp_backward":
			return softmax.LogSumExpBackward(z, upstream[row], o)
		case "entropy_backward":
			return softmax.EntropyBackward(z, upstream[row], o)
		}
		var loss softmax.Loss
		var err error
		if r.Target != nil {
			loss, err = softmax.HardLoss(z, r.Target[row], s, o)
		} else {
			loss, err = softmax.SoftLoss(z, rowOf(r.Probabilities.values), s, o)
		}
		switch {
		case err != nil:
			return nil, err
		case isBackward: // a reduction has one upstream for all the rows
			return loss.Backward(upstream[row%len(upstream)]), nil
		case r.Op == "kl_divergence":
			return []float64{loss.KLDivergence()}, nil
		default:
			return []float64{loss.CrossEntropy()}, nil
		}
	})
	if !isBackward && (r.Shape == nil || r.Reduction != "") {
		return number(softmax.Sum(result)), err
	}
	return r.Logits.like(result), err
}

func (t *training) cutFrom(line []byte) []byte {
	return t.Upstream.cutFrom(t.Probabilities.cutFrom(line, "probabilities"), "upstream")
}
