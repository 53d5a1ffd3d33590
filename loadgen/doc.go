// Package loadgen is the load generator behind "rookery bench". It knows servers
// only by ZooKeeper's client protocol, so it treats Rookery and Java alike, and
// it checks every reply.
//
// Run puts one workload on running servers. It works under a root znode of its
// own, which it removes even when it is cancelled. These packages build on it:
//
//	capacity   repeats runs to find the highest load that keeps a latency target
//	compare    repeats runs on several targets and gives the ratios
//	fleet      shares a run among several processes or machines
//	replay     plays a txn log in place of a workload
//	learn      writes a workload from running servers or their data files
//	report     turns results into an HTML page
//
// A run is made of these parts:
//
//	workloads  what to send: the built-in loads, and workload files
//	operation  the language in which a workload says what one operation sends
//	script     the requests of each scenario, and the checks on their replies
//	engine     the loop that drives many sessions from a few threads
//	wire       opens sessions, and builds and removes the run's znodes
//	stats      counts operations and latencies while the engine runs
//	results    what was found, as JSON and as tables
//	faults     harms servers at set times, and works out what that cost
//	monitor    reads the servers' own figures
//	cluster    starts servers, for a comparison or for faults
package loadgen
