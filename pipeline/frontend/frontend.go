// Package frontend is the first and the last stage of every request. There is one
// Frontend for each reactor, and it runs on that reactor's goroutine.
//
// It owns the reactor's connections and their watches. It does the handshake and the
// logins, and answers reads straight from the tree. It sends writes on as jobs, and turns
// the Results of the apply stage into replies and events.
//
// The order within a connection rests on one rule. While a connection has anything
// in flight, its common reads follow in a job, and its rarer requests wait here.
package frontend

import (
	"time"

	"rookery/internal/fifo"
	"rookery/internal/mpsc"
	"rookery/internal/ratelimit"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
	"rookery/reactor"
	"rookery/watch"
)

// Options are the settings that bear on connections.
type Options struct {
	// MaxBuffer is jute.maxbuffer.
	MaxBuffer                                              int
	MinSessionTimeout, MaxSessionTimeout, HandshakeTimeout time.Duration
	// These are for one connection.
	MaxRequestsInFlight, MaxWatchBytes int
	// UpgradeSessions lets a local session's first ephemeral make it global.
	UpgradeSessions bool
	// CommandLength returns the length of the four-letter command that starts some input, or zero if none does.
	CommandLength func(input []byte) int
	// ClockStart is the date at the scheduler's instant zero.
	ClockStart time.Time
	// Throttle is shared by all frontends. It is nil unless connection_throttle_tokens is set.
	Throttle *ratelimit.Throttle
}

// Out is what a Frontend has to tell the others. It gathers through a batch of sockets, and the driver empties it at the end of the batch.
type Out struct {
	// Jobs are for the sequence or the forward stage. They go before Done.
	Jobs []*message.Job
	// Superseded are connections, on any frontend, whose sessions have resumed here.
	Superseded []*message.Conn
	Commands   []Command
	// LineMoved says that the first frontend in one of the shared lines may be able to serve its waiters.
	LineMoved bool
	// CaughtUp says that apply may have been Blocked by this frontend, and is no longer.
	CaughtUp bool
	// Done counts the role's commands that have been carried out.
	Done     int
	Answered []*message.Call
}

// Frontend is the stage. Any goroutine may call Tell.
type Frontend struct {
	Out Out

	state   *shared.State
	options Options
	index   int32
	own     *shared.Frontend
	loop    *reactor.Loop
	inbox   mpsc.Queue[message.ForFrontend]
	figures shared.Published[published]

	taken []message.ForFrontend
	// slots has each connection at its Slot, and nil at the free ones.
	slots     []*connection
	freeSlots []int32
	hosts     recentHosts
	// waiting counts the connections by their wait.
	waiting [waits]int64
	// service is nil while requests are not being taken. hold is set between two Services.
	service *message.Service
	paused  pause
	hold    *hold

	handshakes handshakes
	dismissal  dismissal

	// jobs are in flight, oldest first, which is the order in which they come back.
	jobs    fifo.Queue[*job]
	results []*message.Result
	// These hold the connections that wait in the shared lines.
	forCredit, forRoom waiters
	turns              turns
	window             window
	longList           shared.LongList

	watches     watch.Table[*connection]
	watchMemory watchMemory
	// listings are the pages of watches that are under way.
	listings map[*message.Page]func() (watch.Entry[*connection], bool)

	// reader has the tree while the tree's lock is held.
	reader    shared.Reader
	lookahead shared.Lookahead
	batch     batch
	counters  counters
	samples   samples
	slowing   slowing
}

// New returns the frontend of one reactor. It serves nobody before message.ServeClients.
func New(state *shared.State, options Options, index int, loop *reactor.Loop) *Frontend {
	f := &Frontend{
		state: state, options: options, index: int32(index), own: state.Frontends[index], loop: loop,
		forCredit: waiters{line: &state.CreditLine, reason: forCredit}, forRoom: waiters{line: &state.RoomLine, reason: forRoom},
		reader: shared.Reader{State: state, MaxBuffer: options.MaxBuffer},
	}
	f.reader.Ahead, f.reader.LongList = &f.lookahead, &f.longList
	f.samples.prepare(len(state.Frontends), index)
	return f
}

// Tell queues a command.
func (f *Frontend) Tell(command message.ForFrontend) { f.inbox.Push(command) }

// askForStep has the reactor end its present batch of sockets with a Step. It wakes no other goroutine.
func (f *Frontend) askForStep() { f.loop.Wake() }

// Step does all that no socket has caused.
func (f *Frontend) Step() {
	f.DeliverResults()
	f.taken = f.inbox.Drain(f.taken)
	for _, command := range f.taken {
		f.obey(command)
	}
	f.resumeSlowed()
	f.forRoom.serve(f)
	f.forCredit.serve(f)
	f.serveWindow()
	f.serveTurns()
	f.admitHandshakes()
	f.publishWatches()
	f.publishCounters()
}

func (f *Frontend) obey(command message.ForFrontend) {
	switch command := command.(type) {
	case message.PauseClients:
		f.pauseClients()
		f.Out.Done++
	case message.HoldClients:
		f.holdClients(command)
		f.Out.Done++
	case message.ServeClients:
		f.serveClients(command.Service)
		f.Out.Done++
	case message.LeaseRenewed:
		f.resumeAfterLease()
	case message.Dismiss:
		f.dismiss(command)
	case message.SessionResumed:
		if c := f.find(command.Conn); c != nil {
			c.socket.Close(errResumed)
		}
	case message.LocalSessionExpired:
		if c := f.find(command.Conn); c != nil {
			c.socket.Finish(errSessionEnded)
		}
	case message.CommandOutput:
		f.answer(command.Call, f.sendCommandOutput(command))
	case message.CommandEnded:
		f.endCommand(command)
	case message.ResetCounts:
		f.resetCounters()
		f.answer(command.Call, nil)
	case *message.Page:
		f.fillPage(command)
		f.answer(command.Call, nil)
	default:
		f.obeyOperator(command)
	}
}

func (f *Frontend) answer(call *message.Call, err error) {
	call.Err = err
	f.Out.Answered = append(f.Out.Answered, call)
}

// lockTree takes the read lock, and delivers every Result up to the tree's state. The bulk
// is delivered before that, when it can be sent as it goes: no system call is made under the lock.
func (f *Frontend) lockTree() *shared.Contents {
	f.DeliverResults()
	contents := f.state.Tree.ReadInOrder(f.own, func() { f.deliverResults(func() {}) })
	f.reader.Tree, f.reader.Now = contents.Tree, f.loop.Now()
	return contents
}

func (f *Frontend) unlockTree() {
	f.publishWatches() // Apply must know of a new watch before it can make the change that fires it.
	f.reader.Tree = nil
	f.state.Tree.EndReadInOrder(f.own)
}
