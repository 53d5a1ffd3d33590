package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"rookery/internal/clientproto"
	"rookery/loadgen"
)

// errStopped ends a job that the coordinator no longer wants. The coordinator knows why, so it is not reported.
var errStopped = errors.New("the coordinator stopped the run")

// Local is what a generator is given by whoever starts it, and never by a job.
type Local struct {
	// TLS is for jobs whose servers need it.
	TLS     *tls.Config
	Sources []net.IP
	// Kerberos is for jobs whose servers need it.
	Kerberos *clientproto.Kerberos
}

// Work does one job for the coordinator at the other end of the streams. The caller then closes them.
func Work(ctx context.Context, orders io.Reader, reports io.Writer, local Local) error {
	var end outcome
	j, err := receiveJob(orders)
	if err == nil {
		end = j.run(ctx, orders, reports, local)
	} else {
		end.Error = err.Error()
	}
	return send(reports, report{Outcome: &end})
}

func receiveJob(orders io.Reader) (*job, error) {
	first, err := receive[order](orders, maxOrderBytes)
	if err == nil && first.Job == nil {
		err = errors.New("the first message is not a job")
	}
	return first.Job, err
}

func (j *job) run(ctx context.Context, orders io.Reader, reports io.Writer, local Local) outcome {
	options, err := j.options(local)
	if err != nil {
		return outcome{Error: err.Error()}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	started := make(chan struct{})
	go func() {
		defer stop(errStopped)
		if next, err := receive[order](orders, maxOrderBytes); err != nil || !next.Start {
			return
		}
		close(started)
		_, _ = receive[order](orders, maxOrderBytes) // Whatever follows the start is a reason to stop.
	}()
	options.Progress = func(p loadgen.Progress) {
		if send(reports, report{Progress: &p}) != nil {
			stop(errStopped)
		}
	}
	options.AwaitStart = func(ctx context.Context) error {
		if err := send(reports, report{Ready: true}); err != nil {
			return err
		}
		select {
		case <-started:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	result, err := loadgen.Run(ctx, options)
	if err == nil {
		return outcome{Result: result}
	}
	// A clean-up that failed is joined to the reason for stopping, on a line of its own.
	lines := slices.DeleteFunc(strings.Split(err.Error(), "\n"), func(line string) bool {
		return errors.Is(context.Cause(ctx), errStopped) && (strings.HasSuffix(line, errStopped.Error()) || strings.HasSuffix(line, "canceled"))
	})
	return outcome{Result: result, Error: strings.Join(lines, "\n")}
}

// options builds a run from the job's own fields and no others.
func (j *job) options(local Local) (loadgen.Options, error) {
	options := loadgen.Options{
		Servers: j.Servers, Workload: j.Workload, Warmup: j.Warmup, Duration: j.Duration, Threads: j.Threads,
		Access: loadgen.Access{Digest: j.Digest, SessionTimeout: j.SessionTimeout, Sources: local.Sources},
	}
	if j.TLS && local.TLS == nil {
		return options, errors.New("the run needs TLS; start this agent with the --tls flags for those servers")
	}
	if j.TLS {
		options.TLS = local.TLS
	}
	if j.Kerberos && local.Kerberos == nil {
		return options, errors.New("the run needs Kerberos; start this agent with the --kerberos flags for those servers")
	}
	if j.Kerberos {
		options.Kerberos = local.Kerberos
	}
	return options, nil
}
