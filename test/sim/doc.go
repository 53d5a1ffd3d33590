// Package sim runs whole servers and their clients from one seed, one goroutine at a time, on a simulated clock.
//
// The reactors, the pipeline with its driver, storage and the quorum's state machine are the real ones, and
// the real bytes pass between them. What is replaced is below them:
//
//	timeline.go, process.go        time and goroutines
//	network.go, poller.go          TCP and epoll
//	peer.go, link.go, contact.go   the goroutines of package quorum
//	disk.go                        the file system
//	server.go, instance.go         a machine, and a server's process on it
//
// A run (run.go) begins with a storm, in which clients (client.go, workload.go) work while faults strike
// (faults.go, client_faults.go). Then the faults stop, and all must recover and be served promptly, also
// beside a flood (flood.go). The seed chooses everything, the shape of the ensemble included, and
// shrinks the limits so that they are reached (scenario.go).
//
// At the end the servers have agreed on one history of txns (history.go). The check_ files replay it in a
// simple model (model.go), and hold against that every reply and event that any client has had.
//
// A failure prints its seed, which gives the same run again as long as the code is the same:
//
//	go test ./test/sim -run TestSimulation -seed 17 -seeds 1 -logs
//	go test ./test/sim -run TestSimulation -seeds 10000 -v -timeout 1h
//	go test ./test/sim -run Planted -v -tags planted
//
// A goroutine can lose its processor only where it uses the scheduler, the disk or the network, and so never
// in the middle of a stage's Step. Data races are left to the threaded tests under the race detector.
package sim
