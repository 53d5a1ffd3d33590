// Package scale holds benchmarks that show how a Rookery process's costs grow
// with its znodes, watches and sessions. They need Linux and "make build":
//
//	go test ./test/scale -benchtime 1x -timeout 0 -bench 'Znodes/^1000000$'
//
// Each fails if the server does something wrong, and never because it is slow.
// docs/benchmarking.md lists them.
package scale
