//go:build linux

package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// listeners maps each TCP port to the ids of the processes that listen on it, at any address. It leaves out the
// processes that this one may not inspect, such as other users', and is empty where /proc is not mounted.
func listeners() map[uint16][]int {
	const localAddress, state, inode, listening = 1, 3, 9, "0A" // The columns of /proc/net/tcp.
	portOf := map[string]uint16{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening {
				_, digits, _ := strings.Cut(fields[localAddress], ":")
				port, _ := strconv.ParseUint(digits, 16, 16)
				portOf["socket:["+fields[inode]+"]"] = uint16(port)
			}
		}
	}
	processes := map[uint16][]int{}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, link := range links {
		target, _ := os.Readlink(link)
		if port, found := portOf[target]; found {
			var process int
			_, _ = fmt.Sscanf(link, "/proc/%d/", &process) // The pattern has matched.
			processes[port] = append(processes[port], process)
		}
	}
	return processes
}
