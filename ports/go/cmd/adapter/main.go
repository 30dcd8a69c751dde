// Command adapter speaks the logitcheck wire. It computes in float64; the harness rounds.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"

	"logitcheck/softmax"
)

const hello = `{"protocol":1,"name":"go","dtypes":["float64","float32"],` +
	`"ops":["softmax","log_softmax","logsumexp","cross_entropy","entropy","filter","sample",` +
	trainingOps + `],"features":["temperature","validation","masks","axis","base64","short",` +
	chainFeatures + `,` + trainingFeatures + `]}`

type request struct {
	training
	chain
	ID, Axis    int
	Op          string
	Logits      floats
	Temperature number
	Masked      bool
	Shape       []int
	Target      targets
}

func (r request) options() softmax.Options {
	return softmax.Options{Temperature: float64(r.Temperature), Masked: r.Masked}
}

func (r request) answer() (any, error) {
	if r.Op == "filter" || r.Op == "sample" {
		return r.answerChain()
	}
	o := r.options()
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
		default:
			return scalar(softmax.Entropy(z, o))
		}
	})
	if err == nil && isScalar {
		return number(result[0]), nil
	}
	return r.Logits.like(result), err
}

func main() {
	fmt.Println(hello)
	// os.Stdout has no buffer to flush.
	lines, replies := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	lines.Buffer(make([]byte, 1<<24), math.MaxInt) // a line can be megabytes long
	for lines.Scan() {
		r := request{Temperature: 1, chain: noChain()}
		line := r.training.cutFrom(r.Logits.cutFrom(lines.Bytes(), "logits"))
		if err := json.Unmarshal(line, &r); err != nil {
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
