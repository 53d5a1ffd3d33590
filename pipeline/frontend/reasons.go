package frontend

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"

	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/reactor"
)

// Every connection that the server closes has one of these reasons, or one of package reactor's.
var (
	errNoGreeting       = errors.New("neither a connect request nor a four-letter command")
	errHandshakeTimeout = errors.New("no handshake in time")
	errWrongPassword    = errors.New("wrong session password")
	errNoRoomForSession = errors.New("the memory budget has no room for another session")
	errThrottled        = errors.New("more handshakes than connection_throttle_* allows")
	errLoginFailed      = errors.New("login failed")
	errNotAdmitted      = errors.New("the client has not authenticated as this server requires")
	errNoHeader         = errors.New("a request is shorter than its header")

	errSessionEnded = errors.New("the session was closed or has expired")
	errSessionMoved = errors.New("the session has moved to another server")
	errResumed      = errors.New("the session was resumed on another connection")

	// A new leader gives a session to the first server that writes for it. A client may have
	// left this connection for another server, and its stale write would take the session back.
	errOwnerUnknown   = errors.New("the session may have moved during an election, so its next write needs a new connection")
	errOutcomeUnknown = errors.New("an election has hidden what became of a request")
	errDismissed      = errors.New("the server is sending clients to the other servers")
	errEventsUnknown  = errors.New("a watch may have missed an event during an election")
	// No client looks at the reply to setWatches. It would believe in watches that are not there.
	errTooManyWatches = errors.New("there is no memory for the watches that the client restores")

	errCommandAnswered = errors.New("a four-letter command was answered")
	errTooManyCommands = errors.New("too many four-letter commands at once")
	errCommandTimeout  = fmt.Errorf("the reply to a four-letter command was not read within %v", commandTimeout)
)

// disconnectReason is the label under which monitoring counts some reasons.
type disconnectReason struct {
	label string
	// isLimit has them counted as a limit reached too. isOrdinary keeps them out of the log.
	isLimit, isOrdinary bool
	errors              []error
}

// The last has all others.
var disconnectReasons = [...]disconnectReason{
	{label: "client_closed", isOrdinary: true, errors: []error{io.EOF, syscall.ECONNRESET, syscall.EPIPE}},
	{label: "command", isOrdinary: true, errors: []error{errCommandAnswered}},
	{label: "session_ended", isOrdinary: true, errors: []error{errSessionEnded}},
	{label: "session_moved", isOrdinary: true, errors: []error{errSessionMoved, errResumed}},
	{label: "not_serving", isOrdinary: true, errors: []error{message.ErrNotServing, net.ErrClosed}},
	{label: "election", isOrdinary: true, errors: []error{errOwnerUnknown, errOutcomeUnknown, errEventsUnknown}},
	{label: "drained", isOrdinary: true, errors: []error{errDismissed}},
	{label: "wrong_password", errors: []error{errWrongPassword}},
	{label: "auth_failed", errors: []error{errLoginFailed}},
	{label: "malformed", errors: []error{errNoHeader, errNoGreeting, jute.ErrMalformed}},
	// The listener counts and logs this limit, since it refuses most such connections itself.
	{label: "descriptors", isOrdinary: true, errors: []error{reactor.ErrNoDescriptor}},
	{label: "frame_size", isLimit: true, errors: []error{jute.ErrFrameTooLarge}},
	{label: "handshake_time", isLimit: true, errors: []error{errHandshakeTimeout}},
	{label: "connection_throttle", isLimit: true, errors: []error{errThrottled}},
	{label: "unsent_output", isLimit: true, errors: []error{reactor.ErrSlowReader}},
	{label: "unfinished_input", isLimit: true, errors: []error{reactor.ErrSlowSender}},
	// This limit is counted with every watch that is refused.
	{label: "watches", errors: []error{errTooManyWatches}},
	{label: "commands", isLimit: true, errors: []error{errTooManyCommands, errCommandTimeout}},
	{label: "operator", isOrdinary: true, errors: []error{errDisconnected}},
	{label: "other"},
}

// classify returns the index of cause in disconnectReasons.
func classify(cause error) int {
	for index, reason := range &disconnectReasons {
		if slices.ContainsFunc(reason.errors, func(known error) bool { return errors.Is(cause, known) }) {
			return index
		}
	}
	return len(disconnectReasons) - 1
}

func isOrdinaryClose(cause error) bool { return disconnectReasons[classify(cause)].isOrdinary }
