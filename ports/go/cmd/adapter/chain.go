package main

import (
	"encoding/json"
	"math/rand/v2"
	"slices"

	"logitcheck/softmax"
)

const chainFeatures = `"logit_bias","repetition_penalty","presence_penalty","frequency_penalty",` +
	`"penalty_window","greedy","per_row","uniforms"`

// chain holds a request's fields for the filter and the sampler.
type chain struct {
	TopK       int               `json:"top_k"`
	TopP       number            `json:"top_p"`
	MinP       number            `json:"min_p"`
	LogitBias  map[int]number    `json:"logit_bias"`
	Repetition number            `json:"repetition_penalty"`
	Presence   number            `json:"presence_penalty"`
	Frequency  number            `json:"frequency_penalty"`
	Window     int               `json:"penalty_window"`
	PerRow     []json.RawMessage `json:"per_row"`
	History    []int
	Order      []string
	Uniforms   []float64
	Draws      int
	Seed       uint64
}

// noChain has each setting off, which is not always Go's zero.
func noChain() chain {
	return chain{TopP: 1, Repetition: 1, Window: 1 << 30, Order: softmax.NoFilters().Order}
}

func (c chain) filters() softmax.Filters {
	p := softmax.Penalties{
		LogitBias: map[int]float64{}, Repetition: (*float64)(&c.Repetition), History: c.History,
		Presence: float64(c.Presence), Frequency: float64(c.Frequency), Window: &c.Window,
	}
	for i, bias := range c.LogitBias {
		p.LogitBias[i] = float64(bias)
	}
	return softmax.Filters{
		TopK: c.TopK, TopP: float64(c.TopP), MinP: float64(c.MinP), Order: c.Order, Penalties: p,
	}
}

func (r request) answerChain() (any, error) {
	rows, random := r.PerRow, rand.New(rand.NewPCG(r.Seed, 0))
	if rows == nil {
		rows = []json.RawMessage{[]byte("{}")}
	}
	var probabilities []float64
	var indexes []int
	for at, settings := range rows {
		own, n := r, len(r.Logits.values)/len(rows)
		own.LogitBias, own.History = nil, slices.Clone(r.History) // decoding writes into these
		err := json.Unmarshal(settings, &own)
		if err != nil {
			return nil, err
		}
		if own.LogitBias == nil {
			own.LogitBias = r.LogitBias
		}
		z, p, drawn := r.Logits.values[at*n:(at+1)*n], []float64{}, []int{}
		switch {
		case r.Op == "filter":
			p, err = softmax.Filter(z, own.options(), own.filters())
		case r.Uniforms != nil:
			drawn, err = softmax.SampleAt(z, r.Uniforms, own.options(), own.filters())
		default:
			drawn, err = softmax.Sample(z, r.Draws, own.options(), own.filters(), random)
		}
		if err != nil {
			return nil, err
		}
		probabilities, indexes = append(probabilities, p...), append(indexes, drawn...)
	}
	if r.Op == "filter" {
		return r.Logits.like(probabilities), nil
	}
	return indexes, nil
}
