// Package pipeline carries a request from its socket to its reply.
//
//	read    reactor: decode in place, look in the tree, append the reply
//	write   reactor -> sequence -> log -> commit -> apply -> reactor
//
// Each arrow is a lock-free queue. A standalone server commits what its log has
// synced; in an ensemble the quorum decides, through package replication.
// One goroutine at a time has a stage's turn, and it need not be the stage's own.
//
// The invariants:
//
//   - The tree holds only txns that are committed, and durable in this server's
//     log. (After a restart it holds the whole log, but serves only once a leader has confirmed it.)
//   - Only the apply stage changes the tree. It posts what it did to the reactors
//     before it unlocks, and a reactor reads those posts after it locks. So a client
//     hears of a change before it can see it.
//   - A connection with anything in flight sends its reads down the same queues,
//     and the apply stage runs them in their place. Rarer requests wait on the
//     reactor until nothing is in flight.
//   - Local requests reach the apply stage in the order in which they reach the
//     leader, so a committed txn can only answer the oldest one waiting.
//   - Between two terms idle connections are held, and are sent nothing.
//
// Lock order: a stage's turn, the tree's lock, a term's. The last two are not held
// while waiting for I/O or for room. A reactor only tries for a turn.
//
// The package works on Linux only. To embed a server, use package server.
package pipeline
