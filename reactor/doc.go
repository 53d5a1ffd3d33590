// Package reactor runs connections on a few epoll loops: bytes in, bytes out,
// and back-pressure both ways. It knows nothing of the protocol.
//
// Each Loop owns its connections, one read buffer and one write buffer. A
// connection holds memory of its own only for input not yet consumed and output
// that the kernel refused. Everything written during a turn goes out in one
// write per connection, at the latest when the batch of ready sockets ends.
//
// A TLS handshake runs on a goroutine of its own, before a loop sees the
// connection. After it, records are opened and sealed on the loop.
//
// Handlers run on their loop's goroutine and must not block. Only Loop.Post and
// Loop.Wake may be called from elsewhere. The package works on Linux only.
package reactor
