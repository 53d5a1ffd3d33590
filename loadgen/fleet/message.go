// Package fleet spreads one run over several generators, starts them together and merges
// what they measured. A generator is a process on this machine, or an agent on another.
//
// The coordinator and a generator talk over one stream, about one job:
//
//	job ->   <- progress ... <- ready   start ->   <- progress ... <- outcome
//
// No generator is told to start until all are ready, so their clocks need not agree.
// A stop order, or the end of the stream, makes a generator clean up and finish.
package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// A generator holds an order, and the coordinator a result with a histogram for each second.
const (
	maxOrderBytes  = 16 << 20
	maxReportBytes = 1 << 30
)

// job is all that a coordinator can ask for. It names no file and no program, and nothing that does may be added.
type job struct {
	Servers        string             `json:"servers"`
	Workload       workloads.Workload `json:"workload"`
	Warmup         time.Duration      `json:"warmup_ns"`
	Duration       time.Duration      `json:"duration_ns"`
	Threads        int                `json:"threads"`
	SessionTimeout time.Duration      `json:"session_timeout_ns"`
	Digest         string             `json:"digest"`
	// TLS asks the generator to use its own TLS settings. Keys never travel.
	TLS bool `json:"tls"`
	// Kerberos asks it to use its own Kerberos login.
	Kerberos bool `json:"kerberos,omitempty"`
}

// order goes from the coordinator to a generator, with one field set.
type order struct {
	Job   *job `json:"job,omitempty"`
	Start bool `json:"start,omitempty"`
	Stop  bool `json:"stop,omitempty"`
}

// report goes from a generator to the coordinator, with one field set.
type report struct {
	Progress *loadgen.Progress `json:"progress,omitempty"`
	Ready    bool              `json:"ready,omitempty"`
	Outcome  *outcome          `json:"outcome,omitempty"`
}

// outcome is a generator's last word. It can have both a result and an error, as loadgen.Run can.
type outcome struct {
	Result *results.Run `json:"result,omitempty"`
	Error  string       `json:"error,omitempty"`
}

func send[Message order | report](w io.Writer, message Message) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(jute.AppendBuffer(nil, text))
	return err
}

// receive refuses unknown fields, since a generator that ignored one would run another load than was asked for.
func receive[Message order | report](r io.Reader, limit int) (message Message, err error) {
	text, err := clientproto.ReadFrame(r, limit)
	if _, tooLong := errors.AsType[*clientproto.FrameTooLongError](err); tooLong {
		return message, fmt.Errorf("a message is over the limit of %d MiB", limit>>20)
	}
	if err != nil {
		return message, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&message); err != nil {
		return message, fmt.Errorf("%w; use the same release of Rookery on every machine", err)
	}
	return message, nil
}
