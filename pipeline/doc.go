// Package pipeline carries a request from its socket to its reply. It wires the stages together and runs them.
//
//	frontend -Job-> sequence or forward -Job, Answer-> apply -Result-> frontend
//	sequence -Batch-> quorum -Batch-> txnlog -Batch-> apply      forward -packets-> the leader's sequence
//	                  quorum -commit watermark------> apply -due-> snapshot
//	quorum, operator -> role -commands-> every stage
//
// A standalone server has no quorum: sequence gives its batches to txnlog, and what that has synced is committed.
//
// Each stage is a package below this one, and none imports another. A stage owns its state. It has a
// lock-free inbox, and a Step that takes messages from there and lists those that it sends in an Out.
// It never waits, wakes anyone or reads a clock; only txnlog and snapshot block, in the file system. The
// messages are in package message, and the little memory that stages share is in package shared.
//
// This package is the driver. pipeline.go routes each Out, and is the diagram above as code.
// runner.go and inline.go say which goroutine calls which Step. All of it goes through a
// scheduler.Scheduler, so that the simulator in test/sim runs this very code.
//
// The invariants:
//
//   - The tree holds only txns that are committed, and durable in this server's log. After a
//     restart it holds the whole log, but it is served only once a leader has confirmed it.
//   - Only apply changes the tree. It posts what it did to the frontends before it unlocks, and a
//     frontend takes those posts after it locks. So a client hears of a change before it can see it.
//   - A connection with anything in flight sends its reads down the same queues, and
//     apply runs them in their place. Rarer requests wait until nothing is in flight.
//   - Jobs reach apply in the order in which they reach the leader, and before their txns
//     can commit. So a committed txn can only answer the oldest request that waits.
//   - Between two Services, connections are held and are sent nothing.
//
// A stage's lock comes before the tree's. The tree's is never held while waiting for I/O or for
// another stage, and a reactor only tries for a stage's lock.
//
// To embed a server in a program, use package server.
package pipeline
