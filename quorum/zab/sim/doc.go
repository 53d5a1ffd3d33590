// Package sim holds only tests. They run whole ensembles of the real state machine on
// a simulated network, disk and clock, so that one seed replays one history exactly.
package sim
