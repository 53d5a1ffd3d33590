package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/tools/datadir"
	"rookery/jute"
	"rookery/loadgen/wire"
)

const (
	// The window bounds the steps that are handed out and not yet answered. Past it, the director waits.
	windowBytes = 64 << 20
	windowSteps = 16 << 10
	// sharedPlayers make the writes of those that have no logged session: local sessions, and the leader itself.
	sharedPlayers = 8
	dialers       = 32
)

func weight(s *step) int64 { return min(max(int64(len(s.body)), windowBytes/windowSteps), windowBytes) }

// director turns txns into steps, on one goroutine.
type director struct {
	*stage
	mirror  *mirror
	order   order
	effects tree.Effects
	players map[jute.SessionID]*player
	shared  [sharedPlayers]*player
	opened  int
	// due is that of the txn in hand.
	due time.Time
}

// stage is what the players share.
type stage struct {
	// ctx ends, with the cause, when the replay cannot go on.
	ctx    context.Context
	fail   context.CancelCauseFunc
	dialer *wire.Dialer
	// seats keeps a fast replay from having more sessions open than the log had.
	window, seats, dialing *semaphore.Weighted
	score                  score
	playing                sync.WaitGroup
}

func newDirector(ctx context.Context, dialer *wire.Dialer, m *mirror, peakSessions int) *director {
	s := &stage{
		dialer: dialer, window: semaphore.NewWeighted(windowBytes),
		seats: semaphore.NewWeighted(int64(peakSessions + sharedPlayers)), dialing: semaphore.NewWeighted(dialers),
	}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	return &director{stage: s, mirror: m, order: order{paths: map[string]*pathOrder{}}, players: map[jute.SessionID]*player{}}
}

// setStage opens the sessions that were open before the first txn, and has them create their ephemerals.
func (d *director) setStage(ephemerals []ephemeral) error {
	model := d.mirror.model
	for id := range model.Sessions() {
		d.players[id] = d.open("", nil)
	}
	for _, e := range ephemerals {
		d.write(d.players[e.owner], "", jute.OpCreate, txn.Op{Type: jute.OpCreate, Path: e.path, Data: model.Data(model.Find(e.path)), Ephemeral: true})
	}
	return d.awaitAnswers()
}

func (d *director) awaitAnswers() error {
	if d.window.Acquire(d.ctx, windowBytes) == nil {
		d.window.Release(windowBytes)
	}
	return context.Cause(d.ctx)
}

// play returns when every txn up to last has been answered.
func (d *director) play(playback *datadir.Playback, last jute.Zxid, speed float64) error {
	began := d.score.begin()
	defer d.score.end()
	var clock logClock
	err := playback.Txns(func(x *txn.Txn) bool {
		if speed > 0 {
			d.due = began.Add(time.Duration(float64(clock.advance(x)) / speed))
			if wait := time.Until(d.due); wait > 0 && wire.Sleep(d.ctx, wait) != nil {
				return false
			}
		}
		owners := d.ownersOfDeleted(x)
		d.mirror.model.Apply(x, &d.effects)
		d.direct(x)
		for _, owner := range owners {
			owner.closeAfter(d.playerOf(x.Session).latest)
		}
		return x.Zxid < last && d.ctx.Err() == nil
	})
	err = cmp.Or(d.awaitAnswers(), err)
	if at := d.mirror.model.Zxid(); err == nil && at != last {
		return fmt.Errorf("the log now ends at %v, and not at %v; replay a copy of files that are in use", at, last)
	}
	return err
}

// ownersOfDeleted returns the sessions whose ephemerals x is about to delete. They must not close before it has.
func (d *director) ownersOfDeleted(x *txn.Txn) (owners []*player) {
	if x.Type == jute.OpCloseSession || x.Failed() {
		return nil
	}
	for i := range x.Ops {
		if !isDelete(x.Ops[i].Type) {
			continue
		}
		var stat jute.Stat
		if id := d.mirror.model.Find(x.Ops[i].Path); id != 0 && !isServersOwn(x.Ops[i].Path) {
			d.mirror.model.Stat(id, &stat)
		}
		if owner := d.players[stat.EphemeralOwner]; owner != nil {
			owners = append(owners, owner)
		}
	}
	return owners
}

var stepNames = map[jute.Op]string{
	jute.OpCreate: "create", jute.OpDelete: "delete", jute.OpSetData: "set", jute.OpSetACL: "setACL", jute.OpCheck: "check", jute.OpMulti: "multi",
}

func (d *director) direct(x *txn.Txn) {
	own := d.players[x.Session]
	switch {
	case x.Type == jute.OpCreateSession && own == nil:
		// A local session that becomes global has made its earlier writes through a shared player.
		var earlier *step
		if shared := d.shared[shareOf(x.Session)]; shared != nil {
			earlier = shared.latest
		}
		d.players[x.Session] = d.open("connect", earlier)
	case x.Type == jute.OpCreateSession, x.Type == jute.OpReconfig:
	case x.Type == jute.OpCloseSession:
		d.closeSession(x.Session)
	case x.Failed():
		// The log does not say what was refused. A delete of nothing costs the servers the same txn.
		nothing := txn.Op{Type: jute.OpDelete, Path: []byte(serversOwn)}
		d.hand(&step{player: d.playerOf(x.Session), name: "refused", op: jute.OpDelete, body: d.mirror.appendRequest(nil, &nothing), want: jute.NoNode})
	default:
		ops := slices.DeleteFunc(x.Ops, func(op txn.Op) bool { return isServersOwn(op.Path) })
		for i := range ops {
			ops[i].Ephemeral = ops[i].Ephemeral && own != nil
		}
		if kind := requestType(x.Type); len(ops) > 0 {
			d.write(d.playerOf(x.Session), stepNames[kind], kind, ops...)
		}
	}
}

func (d *director) write(p *player, name string, kind jute.Op, ops ...txn.Op) {
	s := &step{player: p, name: name, op: kind}
	for i := range ops {
		if kind == jute.OpMulti {
			s.body = jute.MultiHeader{Op: requestType(ops[i].Type), Code: -1}.Append(s.body)
		}
		s.body = d.mirror.appendRequest(s.body, &ops[i])
		d.order.add(s, requestType(ops[i].Type), ops[i].Path)
	}
	if kind == jute.OpMulti {
		s.body = jute.AppendMultiEnd(s.body)
	}
	d.hand(s)
}

// closeSession lets the server delete the session's ephemerals. Those of a session that was never seen to open are persistent in the copy.
func (d *director) closeSession(id jute.SessionID) {
	s := &step{player: d.players[id], name: "close", op: jute.OpCloseSession}
	for _, change := range d.effects.Changes {
		switch {
		case change.Type != jute.NodeDeleted || isServersOwn(change.Path):
		case s.player != nil:
			d.order.add(s, jute.OpDelete, change.Path)
		default:
			d.write(d.playerOf(id), stepNames[jute.OpDelete], jute.OpDelete, txn.Op{Type: jute.OpDelete, Path: change.Path})
		}
	}
	if s.player != nil {
		for _, earlier := range s.player.deletes {
			s.follow(earlier)
		}
		delete(d.players, id)
		d.hand(s)
	}
}

func shareOf(id jute.SessionID) uint64 { return uint64(id) % sharedPlayers }

func (d *director) playerOf(id jute.SessionID) *player {
	if own := d.players[id]; own != nil {
		return own
	}
	if d.shared[shareOf(id)] == nil {
		d.shared[shareOf(id)] = d.open("", nil)
	}
	return d.shared[shareOf(id)]
}

// open starts a player, which connects once earlier, if not nil, has been answered.
func (d *director) open(name string, earlier *step) *player {
	p := &player{stage: d.stage, server: d.opened % len(d.dialer.Servers), wake: make(chan struct{}, 1)}
	d.opened++
	first := &step{player: p, name: name, op: jute.OpCreateSession}
	first.follow(earlier)
	if d.seats.Acquire(d.ctx, 1) == nil {
		d.playing.Go(p.run)
	}
	d.hand(first)
	return p
}

// hand gives a step to its player. Once the replay has failed it drops the step, and awaitAnswers says why.
func (d *director) hand(s *step) {
	s.due, s.done, s.player.latest = d.due, make(chan struct{}), s
	if d.window.Acquire(d.ctx, weight(s)) == nil {
		s.player.give(s)
	}
	d.order.sweep()
}

// dismiss has the players close their sessions.
func (d *director) dismiss() {
	d.fail(nil)
	d.playing.Wait()
}
