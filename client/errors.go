package client

import (
	"errors"
	"fmt"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// Errors about the session. Test for these and the rest with errors.Is.
var (
	// ErrConnectionLoss means that a request may or may not have taken effect.
	// The session goes on.
	ErrConnectionLoss = errors.New("connection lost")
	// ErrSessionExpired is final: the session's ephemerals and watches are gone.
	ErrSessionExpired = clientproto.ErrSessionExpired
	ErrClosed         = errors.New("client is closed")
	ErrAuthFailed     = errors.New("authentication failed")
	ErrAuthRequired   = errors.New("server requires authentication")
)

// Refusals. The request has changed nothing.
var (
	ErrNoNode                  = errors.New("node does not exist")
	ErrNodeExists              = errors.New("node already exists")
	ErrNotEmpty                = errors.New("node has children")
	ErrBadVersion              = errors.New("version does not match")
	ErrNoAuth                  = errors.New("not permitted by the ACL")
	ErrInvalidACL              = errors.New("invalid ACL")
	ErrNoChildrenForEphemerals = errors.New("ephemeral nodes cannot have children")
	ErrEphemeralOnLocalSession = errors.New("a local session cannot own ephemeral nodes")
	ErrQuotaExceeded           = errors.New("quota exceeded")
	ErrNoWatcher               = errors.New("no such watch")
	ErrBadArguments            = errors.New("bad arguments")
	ErrTooLarge                = errors.New("request is too large")
	ErrUnimplemented           = errors.New("not supported by the server, or not enabled on it")
	ErrReadOnly                = errors.New("the server has no quorum, and serves only reads")
	ErrThrottled               = errors.New("throttled by the server")
	ErrReconfigDisabled        = errors.New("reconfig is disabled")
	ErrReconfigInProgress      = errors.New("another reconfig is in progress")
	ErrNewConfigNoQuorum       = errors.New("no quorum of the new members is connected")
)

// ErrSystem is ZooKeeper's SystemError, code -1. Rookery sends it to refuse a
// request that would pass its memory budget or its limit on watches, and a
// sequential create under a parent that has run out of numbers. Such a request has
// changed nothing. Java ZooKeeper may send it for other failures, so look in the
// server's log for the cause.
var ErrSystem = errors.New("the server answered SystemError; it may have reached a limit, so see its log")

var errorsByCode = map[jute.Code]error{
	jute.OK:                      nil,
	jute.SystemError:             ErrSystem,
	jute.SessionExpired:          ErrSessionExpired,
	jute.UnknownSession:          ErrSessionExpired,
	jute.SessionMoved:            ErrConnectionLoss,
	jute.AuthFailed:              ErrAuthFailed,
	jute.AuthRequired:            ErrAuthRequired,
	jute.NoNode:                  ErrNoNode,
	jute.NodeExists:              ErrNodeExists,
	jute.NotEmpty:                ErrNotEmpty,
	jute.BadVersion:              ErrBadVersion,
	jute.NoAuth:                  ErrNoAuth,
	jute.InvalidACL:              ErrInvalidACL,
	jute.NoChildrenForEphemerals: ErrNoChildrenForEphemerals,
	jute.EphemeralOnLocalSession: ErrEphemeralOnLocalSession,
	jute.QuotaExceeded:           ErrQuotaExceeded,
	jute.NoWatcher:               ErrNoWatcher,
	jute.BadArguments:            ErrBadArguments,
	jute.Unimplemented:           ErrUnimplemented,
	jute.MarshallingError:        ErrUnimplemented, // The answer to a field's value that is newer than the server.
	jute.NotReadOnly:             ErrReadOnly,
	jute.Throttled:               ErrThrottled,
	jute.ReconfigDisabled:        ErrReconfigDisabled,
	jute.ReconfigInProgress:      ErrReconfigInProgress,
	jute.NewConfigNoQuorum:       ErrNewConfigNoQuorum,
}

func errorOf(code jute.Code) error {
	if err, known := errorsByCode[code]; known {
		return err
	}
	return fmt.Errorf("the server answered %v", code)
}
