// Package faults harms servers at the times that a workload sets, and works out what each fault cost the clients.
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"rookery/internal/fourletter"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// Action is one half of a fault: what begins it, or what ends it.
type Action string

// The actions. Stop returns once the server has exited, and Start need not wait until it serves.
const (
	Kill      Action = "kill"
	Stop      Action = "stop"
	Start     Action = "start"
	Freeze    Action = "freeze"
	Thaw      Action = "thaw"
	CutOff    Action = "cut_off"
	Reconnect Action = "reconnect"
)

var halves = map[workloads.FaultKind]struct{ begin, end Action }{
	workloads.Kill: {Kill, Start}, workloads.Restart: {Stop, Start}, workloads.Freeze: {Freeze, Thaw}, workloads.CutOff: {CutOff, Reconnect},
}

// Injector acts on the server that has that index in the connect string. Calls for different servers may overlap.
type Injector interface {
	Do(ctx context.Context, action Action, server int) error
}

// Check says why a valid workload's faults cannot be played on that many servers in a measurement of that length.
func Check(faults []workloads.Fault, injector Injector, servers int, length time.Duration) error {
	for i, fault := range faults {
		switch number, _ := strconv.Atoi(fault.Member); {
		case injector == nil:
			return errors.New("it has faults, which need bench run with --start or --fault-command; --no-faults leaves them out")
		case time.Duration(fault.At) >= length:
			return fmt.Errorf("fault %d is at %v, and the measurement ends at %v", i+1, fault.At, length)
		case number > servers:
			return fmt.Errorf("fault %d names server %d of %d", i+1, number, servers)
		case servers == 1 && (fault.Member == workloads.Follower || fault.Do == workloads.CutOff):
			return fmt.Errorf("fault %d needs an ensemble, and there is one server", i+1)
		}
	}
	return nil
}

const (
	// actionTimeout bounds one action.
	actionTimeout = 2 * time.Minute
	// roleWait bounds the wait for a server to have the role that a fault names.
	roleWait = 30 * time.Second
)

type player struct {
	injector Injector
	dialer   *wire.Dialer
	begin    time.Time
	// harmed is true for a server from the choice of it until its fault has been undone.
	harmed []atomic.Bool
}

// Play carries out the faults, counting from begin. When ctx ends it undoes those that are in force, and returns all that were due.
func Play(ctx context.Context, faults []workloads.Fault, injector Injector, dialer *wire.Dialer, begin time.Time) []results.Fault {
	p := player{injector: injector, dialer: dialer, begin: begin, harmed: make([]atomic.Bool, len(dialer.Servers))}
	outcomes := make([]results.Fault, 0, len(faults))
	var inForce sync.WaitGroup
	for _, fault := range faults {
		due := begin.Add(time.Duration(fault.At))
		if wire.Sleep(ctx, time.Until(due)) != nil && time.Now().Before(due) {
			break
		}
		server, err := p.choose(ctx, fault.Member)
		outcomes = append(outcomes, results.Fault{Do: fault.Do, Member: fault.Member, At: p.now(), Until: p.now()})
		outcome := &outcomes[len(outcomes)-1]
		if err != nil {
			outcome.Error = err.Error()
			continue
		}
		outcome.Server = dialer.Servers[server]
		p.harmed[server].Store(true)
		inForce.Go(func() {
			if err := p.harm(ctx, fault, server); err != nil {
				outcome.Error = err.Error()
			}
			outcome.Until = p.now()
			p.harmed[server].Store(false)
		})
	}
	inForce.Wait()
	return outcomes
}

func (p *player) now() float64 { return time.Since(p.begin).Seconds() }

// harm undoes even a fault that failed, since it may have been made in part.
func (p *player) harm(ctx context.Context, fault workloads.Fault, server int) error {
	err := p.do(ctx, halves[fault.Do].begin, server)
	switch {
	case err != nil:
	case fault.For == 0 && fault.Do != workloads.Restart:
		<-ctx.Done()
	default:
		_ = wire.Sleep(ctx, time.Duration(fault.For)) // The end of the run ends it sooner.
	}
	return cmp.Or(err, p.do(ctx, halves[fault.Do].end, server))
}

// do outlasts ctx, because an action that is broken off leaves the server in a state that nobody knows.
func (p *player) do(ctx context.Context, action Action, server int) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), actionTimeout)
	defer cancel()
	if err := p.injector.Do(ctx, action, server); err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// choose waits until the member is one that no other fault holds.
func (p *player) choose(ctx context.Context, member string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, roleWait)
	defer cancel()
	number, _ := strconv.Atoi(member) // A role gives 0.
	for waiting := true; waiting; {
		for server := range p.dialer.Servers {
			if !p.harmed[server].Load() && (number == server+1 || (number == 0 && p.hasRole(ctx, server, member))) {
				return server, nil
			}
		}
		waiting = wire.Sleep(ctx, 50*time.Millisecond) == nil
	}
	if number > 0 {
		return 0, fmt.Errorf("an earlier fault still held server %d", number)
	}
	return 0, fmt.Errorf("none of the servers answered srvr as a %s in time", member)
}

func (p *player) hasRole(ctx context.Context, server int, role string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	answer, _ := fourletter.Ask(ctx, p.dialer.Servers[server], "srvr", p.dialer.TLS) // A server that is down has no role.
	mode := fourletter.ParseSrvr(answer)["Mode"]
	return mode == role || (role == workloads.Leader && mode == "standalone")
}
