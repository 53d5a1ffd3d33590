package top

import (
	"strings"

	"rookery/internal/monitor/figures"
)

// The load on a queue or a lock is spread over children that each have almost none. So a path
// with little load is counted under "PARENT/*", and that in turn under its own parent's.
const everything = "/*"

// ownRowShare is the part of some measure that gives a path a row of its own.
const ownRowShare = 0.02

// pathLoads is the load of each path.
type pathLoads map[string]*Load

func (p pathLoads) add(path string, load Load) {
	if p[path] == nil {
		p[path] = new(Load)
	}
	p[path].add(load)
}

// above returns what a path is counted under when it has little load.
func above(path string) string {
	path = strings.TrimSuffix(path, "/*")
	return path[:max(strings.LastIndexByte(path, '/'), 0)] + "/*"
}

// levelOf is lower for above(path) than for path, unless that is everything.
func levelOf(path string) int {
	if strings.HasSuffix(path, "/*") {
		return 2*strings.Count(path, "/") - 2
	}
	return 2*strings.Count(path, "/") + 1
}

// fold leaves only everything and the paths that have at least share of some measure.
func (p pathLoads) fold(share float64) {
	var total Load
	levels, deepest := map[int][]string{}, 0
	for path, load := range p {
		total.add(*load)
		level := levelOf(path)
		levels[level], deepest = append(levels[level], path), max(deepest, level)
	}
	for level := deepest; level >= 0; level-- {
		for _, path := range levels[level] {
			if path == everything || p[path].hasShare(&total, share) {
				continue
			}
			parent := above(path)
			if p[parent] == nil {
				levels[levelOf(parent)] = append(levels[levelOf(parent)], parent)
			}
			p.add(parent, *p[path])
			delete(p, path)
		}
	}
}

func (l *Load) hasShare(total *Load, share float64) bool {
	whole := total.values()
	for measure, value := range l.values() {
		if value > 0 && value >= share*whole[measure] {
			return true
		}
	}
	return false
}

// home returns the folded path under which path is counted.
func (p pathLoads) home(path string) string {
	for p[path] == nil && path != everything {
		path = above(path)
	}
	return path
}

// addBounded is add for a stream of any length.
func (p pathLoads) addBounded(path string, load Load) {
	const maxPaths, maxPathBytes, keptShare = 8192, 256, 0.001
	if len(path) > maxPathBytes {
		path = string(figures.AppendClipped(nil, []byte(path[:maxPathBytes+1]), maxPathBytes))
	}
	p.add(path, load)
	if len(p) > maxPaths {
		p.fold(keptShare)
	}
}
