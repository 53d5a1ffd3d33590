// Package clientproto holds the steps of ZooKeeper's client protocol that every
// client in this repository takes alike: reading a connect string, the session
// handshake, the digest login, framing, notifications and the timing of pings.
// It starts no goroutine and keeps no connection.
//
// Three loops are built on it, and they stay apart because they want different things:
//
//   - client.Client serves a program. It has goroutines for each connection,
//     allocates each reply for its caller, never repeats a request, and pauses
//     at random before it reconnects.
//   - loadgen/engine must cost less than the server that it measures. One
//     goroutine serves thousands of sockets and checks replies in place, so it
//     also splits frames itself.
//   - loadgen/wire.Client builds and removes a run's znodes. It repeats what a
//     lost connection left unanswered, and reconnects at once, because it also
//     times restarts and failovers.
//
// The tests' client, internal/testing/zktest, uses none of this on purpose, so
// that a mistake here cannot hide the same mistake in the server.
package clientproto
