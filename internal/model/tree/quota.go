package tree

import (
	"bytes"
	"fmt"
	"strconv"
)

// A quota on /p is two nodes below /zookeeper/quota/p, which clients create.
// The server keeps the second up to date, with no txn and no change of Stat.
const (
	limitsSuffix = "/zookeeper_limits"
	statsSuffix  = "/zookeeper_stats"
)

// Usage is an amount of nodes and data. In a limit, -1 means none.
type Usage struct {
	Count, Bytes int64
}

// Quota is the limit that governs a path.
type Quota struct {
	Path             []byte
	Used, Soft, Hard Usage
}

// governing returns the longest prefix of path with a quota, or nil. The root cannot have one.
func (t *Tree) governing(path []byte) []byte {
	for ; len(t.quotas) > 0 && len(path) > 1; path = Parent(path) {
		if _, ok := t.quotas[string(path)]; ok {
			return path
		}
	}
	return nil
}

func appendQuotaPath(b, top []byte, suffix string) []byte {
	return append(append(append(b, quotaPath...), top...), suffix...)
}

// parseUsage reads two keys from text such as "count=-1,bytes=-1=;countHardLimit=5".
func parseUsage(text []byte, countKey, bytesKey string) Usage {
	usage := Usage{Count: -1, Bytes: -1}
	for pair := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' }) {
		key, value, _ := bytes.Cut(pair, []byte("="))
		number, err := strconv.ParseInt(string(bytes.TrimSuffix(value, []byte("="))), 10, 64)
		switch {
		case err != nil:
		case string(key) == countKey:
			usage.Count = number
		case string(key) == bytesKey:
			usage.Bytes = number
		}
	}
	return usage
}

// updateUsage rewrites the stats node of the quota on top, if it has one.
func (t *Tree) updateUsage(top []byte, update func(stored []byte) Usage) {
	path := appendQuotaPath(make([]byte, 0, 128), top, statsSuffix)
	id := t.Find(path)
	if id == 0 {
		return
	}
	n := t.mutable(id)
	var r record
	n.unpack(t.blobs.slabs, &r)
	used := update(n.data(t.blobs.slabs))
	t.storeData(n, path, &r, fmt.Appendf(nil, "count=%d,bytes=%d", used.Count, used.Bytes))
}

// account adds a change at path to the stats of its quota.
func (t *Tree) account(path []byte, change Usage) {
	top := t.governing(path)
	if top == nil || change == (Usage{}) {
		return
	}
	t.updateUsage(top, func(stored []byte) Usage {
		used := parseUsage(stored, "count", "bytes")
		return Usage{Count: used.Count + change.Count, Bytes: used.Bytes + change.Bytes}
	})
}

func (t *Tree) recount(top []byte) {
	t.updateUsage(top, func([]byte) Usage { return t.usageOf(top) })
}

func (t *Tree) usageOf(top []byte) (used Usage) {
	if id := t.Find(top); id != 0 {
		for _, n := range t.subtree(id) {
			used.Count++
			used.Bytes += int64(n.dataSize(t.blobs.slabs))
		}
	}
	return used
}

// quotaTarget returns /p for /zookeeper/quota/p followed by suffix.
func quotaTarget(path []byte, suffix string) ([]byte, bool) {
	if !hasPrefix(path, quotaPath+"/") {
		return nil, false
	}
	return bytes.CutSuffix(path[len(quotaPath):], []byte(suffix))
}

func (t *Tree) quotaNodeCreated(path []byte) {
	if top, ok := quotaTarget(path, limitsSuffix); ok {
		t.quotas[string(top)] = struct{}{}
	} else if top, ok := quotaTarget(path, statsSuffix); ok {
		t.recount(top)
	}
}

func (t *Tree) quotaNodeDeleted(path []byte) {
	if top, ok := quotaTarget(path, limitsSuffix); ok {
		delete(t.quotas, string(top))
	}
}

// loadQuotas finds the quotas of a tree just loaded and recounts them.
func (t *Tree) loadQuotas() {
	var found []string
	for _, n := range t.subtree(t.Find([]byte(quotaPath))) {
		if top, ok := quotaTarget(t.appendPath(nil, n), limitsSuffix); ok {
			found = append(found, string(top))
		}
	}
	for _, top := range found {
		t.quotas[top] = struct{}{}
		t.recount([]byte(top))
	}
}
