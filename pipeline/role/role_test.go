package role

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
)

const readOnlyAfter = 2 * time.Second

var errDisk = errors.New("the disk has failed")

// rig is the machine with stages that answer every command at once.
type rig struct {
	*Machine
	t     *testing.T
	clock scheduler.Instant
	sound bool
	// reports has the Done of the commands that say more than that they are done.
	reports map[string]message.Done
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, sound: true, reports: map[string]message.Done{}}
	r.Machine = New(stagetest.NewState(t), Options{LeaderServes: true, ReadOnlyAfter: readOnlyAfter, IsTreeSound: func() bool { return r.sound }}, 0)
	return r
}

// inRole returns a rig that serves in that mode, or in none if it is empty.
func inRole(t *testing.T, mode figures.Mode) *rig {
	r := newRig(t)
	if mode == figures.ReadOnly {
		r.clock = readOnlyAfter
	} else if mode != "" {
		r.Tell(begin(mode))
	}
	r.run()
	return r
}

func begin(mode figures.Mode) message.BeginService {
	return message.BeginService{Mode: mode, Call: new(message.Call)}
}

// describe also returns how many stages answer the command.
func (r *rig) describe(out *Out) (lines []string, answers int) {
	add := func(stage string, command any, count int) {
		if command != nil {
			_, name, _ := strings.Cut(fmt.Sprintf("%T", command), ".")
			lines, answers = append(lines, stage+" "+name), answers+count
		}
	}
	add("frontends", out.ToFrontends, len(r.state.Frontends))
	if hold, ok := out.ToFrontends.(message.HoldClients); ok && hold.CloseAll {
		lines[0] += " CloseAll"
	}
	add("sequence", out.ToSequence, 1)
	if _, ok := out.ToSequence.(message.DrainWrites); ok {
		answers--
	}
	add("forward", out.ToForward, 1)
	add("apply", out.ToApply, 1)
	add("snapshot", out.ToSnapshot, 1)
	if out.FlushLog {
		lines, answers = append(lines, "log Flush"), answers+1
	}
	if out.Serving != nil {
		lines = append(lines, "serving as "+string(out.Serving.Mode))
	}
	if len(lines) > 1 {
		r.t.Errorf("one Step gave %q, and the driver sends only one command", lines)
	}
	for _, call := range out.Answered {
		lines = append(lines, fmt.Sprint("answer ", call.Err))
	}
	return lines, answers
}

// step takes one Step, and answers nothing.
func (r *rig) step() (lines []string, answers int, progress message.Progress) {
	var out Out
	progress = r.Step(r.clock, &out)
	lines, answers = r.describe(&out)
	return lines, answers, progress
}

func (r *rig) run() (all []string) {
	for {
		lines, answers, progress := r.step()
		all = append(all, lines...)
		for range answers {
			r.Tell(r.reports[lines[0]])
		}
		if progress == message.Idle {
			return all
		}
	}
}

func (r *rig) want(parts ...[]string) {
	r.t.Helper()
	stagetest.Want(r.t, r.run(), slices.Concat(parts...)...)
}

func (r *rig) fail() { r.state.Failure.Store(&errDisk) }

func lines(each ...string) []string { return each }

func starts(writes string, mode figures.Mode) []string {
	return lines("log Flush", "apply EndSync", writes+" StartWrites", "frontends ServeClients", "serving as "+string(mode))
}

func stops(writes, how string) []string {
	return lines("frontends PauseClients", writes+" StopWrites", "apply StopAnswering", "frontends HoldClients"+how)
}

var (
	stopsReadOnly = lines("frontends PauseClients", "apply StopAnswering", "frontends HoldClients CloseAll")
	flushes       = lines("log Flush", "apply CatchUp")
	succeeds      = lines("answer <nil>")
	fails         = lines("answer " + errDisk.Error())
)

func TestTransitions(t *testing.T) {
	call := new(message.Call)
	end, shutdown := message.EndService{Call: call}, message.Shutdown{Call: call}
	change := func(c message.ForSnapshot) message.ForRole { return message.ChangeHistory{Change: c, Call: call} }
	report := func(command string, done message.Done) func(*rig) {
		return func(r *rig) { r.reports[command] = done }
	}
	const none, standalone, leader, follower, observer, readOnly = "", figures.Standalone, figures.Leader, figures.Follower, figures.Observer, figures.ReadOnly
	type parts = [][]string
	tests := []struct {
		name     string
		from, to figures.Mode
		setUp    func(*rig)
		request  message.ForRole
		want     parts
	}{
		{"standalone begins", none, standalone, nil, begin(standalone), parts{starts("sequence", standalone), succeeds}},
		{"a leader begins", none, leader, nil, begin(leader), parts{starts("sequence", leader), succeeds}},
		{"a follower begins", none, follower, nil, begin(follower), parts{starts("forward", follower), succeeds}},
		{"an observer begins", none, observer, nil, begin(observer), parts{starts("forward", observer), succeeds}},
		{"the end of a sync from a snapshot is recorded before any write", none, follower,
			report("apply EndSync", message.Done{Sync: message.SnapSync{UnderWay: true}}), begin(follower),
			parts{lines("log Flush", "apply EndSync", "snapshot RecordSync", "forward StartWrites", "frontends ServeClients", "serving as follower"), succeeds}},
		{"a leader ends", leader, none, nil, end, parts{stops("sequence", ""), succeeds}},
		{"a follower ends", follower, none, nil, end, parts{stops("forward", ""), succeeds}},
		{"there is nothing to end", none, none, nil, end, parts{succeeds}},
		{"the quorum does not end read-only service", readOnly, readOnly, nil, end, parts{succeeds}},
		{"a new role ends the last", follower, leader, nil, begin(leader), parts{stops("forward", ""), starts("sequence", leader), succeeds}},
		{"a new role closes the clients of read-only service", readOnly, follower, nil, begin(follower), parts{stopsReadOnly, starts("forward", follower), succeeds}},

		{"a flush keeps the role", leader, leader, nil, message.Flush{Call: call}, parts{flushes, succeeds}},
		{"a flush reports a failed disk", none, none, (*rig).fail, message.Flush{Call: call}, parts{flushes, fails}},
		{"TRUNC changes the files and then the tree", none, none, nil, change(message.Truncate{}), parts{flushes, lines("snapshot Truncate", "apply Reset"), succeeds}},
		{"SNAP ends read-only service", readOnly, none, nil, change(message.Install{}), parts{stopsReadOnly, flushes, lines("snapshot Install", "apply Reset"), succeeds}},
		{"a refused change leaves the tree", none, none, report("snapshot Truncate", message.Done{Err: errDisk}), change(message.Truncate{}),
			parts{flushes, lines("snapshot Truncate"), fails}},
		{"a failed disk is not changed", none, none, (*rig).fail, change(message.Install{}), parts{flushes, fails}},

		{"a restore closes every client and serves again", standalone, standalone, nil, change(message.Restore{}),
			parts{stops("sequence", " CloseAll"), flushes, lines("snapshot Restore", "apply Reset"), starts("sequence", standalone), succeeds}},
		{"a refused restore serves the old tree", standalone, standalone, report("snapshot Restore", message.Done{Err: errDisk}), change(message.Restore{}),
			parts{stops("sequence", " CloseAll"), flushes, lines("snapshot Restore"), starts("sequence", standalone), fails}},
		{"a restore on a failed disk does not serve", standalone, none, (*rig).fail, change(message.Restore{}), parts{stops("sequence", " CloseAll"), flushes, fails}},

		{"a shutdown stops the snapshots last", leader, none, nil, shutdown, parts{stops("sequence", ""), flushes, lines("snapshot StopSnapshots"), succeeds}},
		{"nothing begins after a shutdown", none, none, func(r *rig) { r.Tell(shutdown) }, begin(leader),
			parts{flushes, lines("snapshot StopSnapshots"), succeeds, lines("answer " + message.ErrNotServing.Error())}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := inRole(t, tt.from)
			if tt.setUp != nil {
				tt.setUp(r)
			}
			r.Tell(tt.request)
			r.want(tt.want...)
			var mode figures.Mode
			if service := r.state.Service.Load(); service != nil {
				mode = service.Mode
			}
			stagetest.Equal(t, "mode", mode, tt.to)
		})
	}
}

func TestTheServiceLastsUntilEveryFrontendHasPaused(t *testing.T) {
	r := inRole(t, figures.Leader)
	r.Tell(message.EndService{})
	r.step()
	for _, want := range [][]string{{"frontends PauseClients"}, nil, {"sequence StopWrites"}} {
		stagetest.Equal(t, "in service", r.state.Service.Load() != nil, true)
		got, _, _ := r.step()
		stagetest.Want(t, got, want...)
		r.Tell(message.Done{})
	}
	stagetest.Equal(t, "service", r.state.Service.Load(), nil)
}

func TestWhatAServiceTellsTheStages(t *testing.T) {
	epoch3, first := jute.NewZxid(3, 0), jute.NewZxid(3, 1)
	for _, tt := range []struct {
		name    string
		applied jute.Zxid
		begin   message.BeginService
		want    message.Service
	}{
		{"standalone goes on from its tree", first, begin(figures.Standalone),
			message.Service{Writes: message.WritesSequenced, Alone: true, EpochStart: epoch3, First: first + 1}},
		{"standalone never uses counter zero", epoch3 - 1, begin(figures.Standalone),
			message.Service{Writes: message.WritesSequenced, Alone: true, EpochStart: epoch3, First: first}},
		{"only a leader heeds leaderServes=no", 1, message.BeginService{Mode: figures.Leader, First: first},
			message.Service{Writes: message.WritesSequenced, RefusesClients: true, EpochStart: epoch3, First: first}},
		{"a learner has its leader's epoch", 1, message.BeginService{Mode: figures.Observer, Epoch: 3},
			message.Service{Writes: message.WritesForwarded, EpochStart: epoch3}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.options.LeaderServes, tt.want.Mode = false, tt.begin.Mode
			r.state.Watermarks.Applied.Set(tt.applied)
			r.Tell(tt.begin)
			r.run()
			stagetest.Equal(t, "service", *r.state.Service.Load(), tt.want)
		})
	}
}

func TestReadOnlyServiceBeginsAfterAWhileWithoutAQuorum(t *testing.T) {
	for _, tt := range []struct {
		name string
		// These come a second after the start.
		requests []message.ForRole
		want     scheduler.Instant
	}{
		{"from the start", nil, readOnlyAfter},
		{"an election that gave no role does not put it off", []message.ForRole{message.EndService{}}, readOnlyAfter},
		{"from the end of a role", []message.ForRole{begin(figures.Follower), message.EndService{}}, time.Second + readOnlyAfter},
		{"from a change of history", []message.ForRole{message.ChangeHistory{Change: message.Truncate{}}}, time.Second + readOnlyAfter},
		{"not in a role", []message.ForRole{begin(figures.Follower)}, scheduler.Never},
		{"not after a shutdown", []message.ForRole{begin(figures.Follower), message.Shutdown{}}, scheduler.Never},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.clock = time.Second
			for _, request := range tt.requests {
				r.Tell(request)
			}
			r.run()
			stagetest.Equal(t, "deadline", r.Deadline(), tt.want)
			r.clock = tt.want - 1
			r.want()
			if tt.want != scheduler.Never {
				r.clock++
				r.want(lines("apply StopAnswering", "frontends ServeClients", "serving as read-only"))
			}
		})
	}
	t.Run("not with an unsound tree", func(t *testing.T) {
		r := newRig(t)
		r.sound, r.clock = false, readOnlyAfter
		r.want()
		stagetest.Equal(t, "deadline", r.Deadline(), scheduler.Never)
	})
	t.Run("not unless it is enabled", func(t *testing.T) {
		stagetest.Equal(t, "deadline", New(stagetest.NewState(t), Options{}, 0).Deadline(), scheduler.Never)
	})
}

func TestADrainEnds(t *testing.T) {
	drain := message.DrainWrites{Call: new(message.Call)}
	for _, tt := range []struct {
		name string
		then func(*rig)
		want []string
	}{
		{"when the writes are applied", func(r *rig) { r.Tell(message.Drained{}) }, succeeds},
		{"at its limit", func(r *rig) { r.clock = drainLimit }, succeeds},
		{"with the Service", func(r *rig) { r.Tell(message.EndService{}) }, slices.Insert(stops("sequence", ""), 2, succeeds...)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := inRole(t, figures.Leader)
			r.Tell(drain)
			r.want(lines("sequence DrainWrites"))
			stagetest.Equal(t, "deadline", r.Deadline(), drainLimit)
			r.clock = drainLimit - 1
			r.Tell(message.Flush{}) // The quorum's requests do not wait for it.
			r.want(flushes)
			tt.then(r)
			r.want(tt.want)
			r.Tell(message.Drained{})
			r.want()
		})
	}
	t.Run("at once where no write can be waited for", func(t *testing.T) {
		failed := inRole(t, figures.Leader)
		failed.fail()
		for _, r := range []*rig{inRole(t, ""), inRole(t, figures.Follower), inRole(t, figures.ReadOnly), failed} {
			r.Tell(drain)
			r.want(succeeds)
		}
	})
}
