// Package epoll drives a reactor.Group with real sockets. It has the listeners, one epoll
// instance and one goroutine for each loop, the timers, and the TLS handshakes, each of
// which runs on a goroutine of its own before a loop sees the connection.
//
// It works on Linux only.
package epoll
