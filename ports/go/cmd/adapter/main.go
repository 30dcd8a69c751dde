// Command adapter speaks the logitcheck wire. It computes in float64; the harness rounds.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"

	"logitcheck/softmax"
)

const hello = `{"protocol":1,"name":"go","dtypes":["float64","float32"],` +
	`"ops":["softmax","log_softmax","logsumexp","cross_entropy","entropy","filter","sample",` +
	trainingOps + `],"features":["temperature","validation","masks","axis","base64",` +
	trainingFeatures + `]}`

type request struct {
	training
	ID, Axis, Draws int
	Op              string
	Logits          floats
	Temperature     number
	Masked          bool
	Shape           []int
	Target          targets
	TopK            int    `json:"top_k"`
	TopP            number `json:"top_p"`
	MinP            number `json:"min_p"`
	Order           []string
	Seed            uint64
}

func (r request) answer() (any, error) {
	o := softmax.Options{Temperature: float64(r.Temperature), Masked: r.Masked}
	f := softmax.Filters{TopK: r.TopK, TopP: float64(r.TopP), MinP: float64(r.MinP), Order: r.Order}
	if r.Op == "sample" {
		return softmax.Sample(r.Logits.values, r.Draws, o, f, rand.New(rand.NewPCG(r.Seed, 0)))
	}
	isScalar := false
	scalar := func(value float64, err error) ([]float64, error) {
		isScalar = r.Shape == nil
		return []float64{value}, err
	}
	shape := r.Shape
	if shape == nil {
		shape = []int{len(r.Logits.values)}
	}
	if r.training.isOn() {
		return r.answerTraining(shape, o)
	}
	result, err := softmax.AlongAxis(r.Logits.values, shape, r.Axis, func(z []float64, row int, _ func([]float64) []float64) ([]float64, error) {
		switch r.Op {
		case "softmax":
			return softmax.Softmax(z, o)
		case "log_softmax":
			return softmax.LogSoftmax(z, o)
		case "logsumexp":
			return scalar(softmax.LogSumExp(z, o))
		case "cross_entropy":
			return scalar(softmax.CrossEntropy(z, r.Target[row], o))
		case "entropy":
			return scalar(softmax.Entropy(z, o))
		default:
			return softmax.Filter(z, o, f)
		}
	})
	if err == nil && isScalar {
		return number(result[0]), nil
	}
	return r.Logits.like(result), err
}

func main() {
	fmt.Println(hello)
	// A Decoder has no limit on a line's length, and os.Stdout has no buffer to flush.
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for requests.More() {
		r := request{Temperature: 1, TopP: 1, Order: softmax.NoFilters().Order} // not Go's zeros
		if err := requests.Decode(&r); err != nil {
			log.Fatal(err)
		}
		result, err := r.answer()
		reply := map[string]any{"id": r.ID, "result": result}
		if err != nil {
			reply = map[string]any{"id": r.ID, "error": err.Error()}
		}
		if err := replies.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
}
