// Package reactor runs connections on a few event loops: bytes in, bytes out,
// and back-pressure both ways. It knows nothing of the protocol.
//
// Each [Loop] owns its connections, one read buffer and one write buffer. A
// connection holds memory of its own only for input not yet consumed and output
// that its socket refused. A batch is one round of the sockets that are ready, and
// a turn is one call of a connection's [Receiver]. Everything queued during a turn
// goes out in one write per connection, at the latest when the batch ends.
//
// # The protocol's side
//
// The protocol gives each loop a [Handler], and each connection a [Receiver]. They run
// on the loop's goroutine and must not block. Of the methods of Loop and [Conn], only
// [Loop.Wake] and [Loop.Post] may be called from elsewhere.
//
// # The driver's side
//
// This package has no goroutine, timer, clock or system call of its own, and for one
// sequence of inputs it does the same things in the same order. A driver supplies them:
// package epoll for a real server, and the simulator for one that runs in memory.
//
// A driver attaches a [Poller] to each loop with [Loop.Attach], and gets a [Driver], whose
// methods it calls from one goroutine at a time. It asks [Group.Admit] about each new
// connection, and gives those that are allowed to [Driver.Adopt] as a [Socket]. Then it repeats:
//
//  1. Wait until a socket is ready, Poller.Wake is called, or the alarm comes.
//  2. For each socket that is readable, fill [Driver.ReadBuffer] and call [Driver.Received].
//     For the others that are ready, call [Driver.Writable] or [Driver.HungUp].
//  3. If the alarm has come, call [Driver.CheckDeadlines].
//  4. Call [Driver.EndBatch].
//
// It ends with [Driver.CloseAll].
//
// A TLS handshake blocks, so the driver runs [AcceptTLS] on another goroutine before
// a loop sees the connection. After that, records are decrypted and encrypted on the loop.
package reactor
