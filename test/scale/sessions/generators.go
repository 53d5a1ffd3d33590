//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// generator is the coordinator's side of one generator process.
type generator struct {
	process *exec.Cmd
	input   io.Closer
	orders  *json.Encoder
	tallies *json.Decoder
}

func startGenerator(executable string, part share) (*generator, error) {
	process := exec.Command(executable, asGenerator)
	process.Stderr = os.Stderr
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	g := &generator{process: process, input: input, orders: json.NewEncoder(input), tallies: json.NewDecoder(output)}
	_ = g.orders.Encode(part) // If the process has failed, the first order shows it.
	return g, nil
}

type generators []*generator

// tell gives all of them an order, and merges their tallies.
func (all generators) tell(o order) (sum tally, _ error) {
	for _, g := range all {
		if err := g.orders.Encode(o); err != nil {
			return sum, fmt.Errorf("a generator has ended: %w", err)
		}
	}
	for _, g := range all {
		var t tally
		if err := g.tallies.Decode(&t); err != nil {
			return sum, fmt.Errorf("a generator has ended: %w", err)
		}
		sum.add(t)
	}
	return sum, nil
}

func (all generators) stop() {
	for _, g := range all {
		g.input.Close()
	}
	for _, g := range all {
		_ = g.process.Wait() // It has printed its own error.
	}
}

func (t *tally) add(other tally) {
	if t.ReadyOn == nil {
		t.ReadyOn = make([]int, len(other.ReadyOn))
	}
	for server, count := range other.ReadyOn {
		t.ReadyOn[server] += count
	}
	t.Notified += other.Notified
	t.Current += other.Current
	t.Disconnects += other.Disconnects
	t.Abandoned += other.Abandoned
	t.SlowestPing, t.Failure = max(t.SlowestPing, other.SlowestPing), cmp.Or(t.Failure, other.Failure)
}

func (t *tally) ready() (sum int) {
	for _, count := range t.ReadyOn {
		sum += count
	}
	return sum
}
