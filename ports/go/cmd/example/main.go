// Command example prints the spec's worked example at three temperatures.
package main

import (
	"fmt"
	"log"

	"logitcheck/softmax"
)

func main() {
	for _, temperature := range []float64{0.5, 1, 2} {
		rows, err := softmax.Candidates([]float64{2.4, 1.1, 0.2}, softmax.Options{Temperature: temperature})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("T = %g\n", temperature)
		for _, row := range rows {
			fmt.Printf("  logit %g  probability %.4f\n", row.Logit, row.Probability)
		}
	}
}
