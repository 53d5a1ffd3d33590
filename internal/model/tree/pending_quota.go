package tree

import "bytes"

// quotaValue is the value of a quota's limits node or stats node, parsed. It never changes.
type quotaValue struct {
	// plain is the usage in a stats node, and the soft limit in a limits node.
	plain, hard Usage
}

func parseQuotaValue(text []byte) *quotaValue {
	return &quotaValue{plain: parseUsage(text, "count", "bytes"), hard: parseUsage(text, "countHardLimit", "byteHardLimit")}
}

// FollowQuotas makes the draft keep quotas as the tree does, which Quota needs. Call it before the first change.
func (d *PendingTree) FollowQuotas() { d.followsQuotas = true }

// Quota returns the nearest quota at or above path, after the changes made so far.
func (d *PendingTree) Quota(path []byte) (Quota, bool) {
	top, limits, stats := d.governing(path)
	if stats == nil {
		return Quota{}, false
	}
	limit := d.quotaValue(limits)
	return Quota{Path: top, Used: d.quotaValue(stats).plain, Soft: limit.plain, Hard: limit.hard}, true
}

// governing finds the longest prefix of path that has a limits node. It may have no stats node.
func (d *PendingTree) governing(path []byte) (top []byte, limits, stats *Entry) {
	lists := [...]map[string]struct{}{d.tree.quotas, d.older.quotas, d.newer.quotas}
	if !d.followsQuotas || len(lists[0])+len(lists[1])+len(lists[2]) == 0 {
		return nil, nil, nil
	}
	for top = path; len(top) > 1; top = Parent(top) {
		for _, list := range lists {
			if _, listed := list[string(top)]; !listed {
				continue
			}
			limits = d.quotaNode(top, limitsSuffix)
			if limits != nil {
				return top, limits, d.quotaNode(top, statsSuffix)
			}
		}
	}
	return nil, nil, nil
}

func (d *PendingTree) quotaNode(top []byte, suffix string) *Entry {
	d.quotaPath = appendQuotaPath(d.quotaPath[:0], top, suffix)
	return d.Find(d.quotaPath)
}

// quotaValue reads the tree for an entry that has no value yet, since no txn in flight can have changed that one.
func (d *PendingTree) quotaValue(e *Entry) *quotaValue {
	if e.quota == nil {
		e.quota = parseQuotaValue(d.tree.Data(d.tree.Find(e.path)))
	}
	return e.quota
}

// account adds a change at path to the stats of its quota.
func (d *PendingTree) account(path []byte, change Usage) {
	if _, _, stats := d.governing(path); stats != nil {
		used := d.quotaValue(stats).plain
		d.save(stats)
		stats.quota = &quotaValue{plain: Usage{Count: used.Count + change.Count, Bytes: used.Bytes + change.Bytes}}
	}
}

// quotaNodeFilled follows a change that gives any entry a value.
func (d *PendingTree) quotaNodeFilled(e *Entry, data []byte) {
	if d.followsQuotas && hasPrefix(e.path, quotaPath) {
		e.quota = parseQuotaValue(data)
	}
}

func (d *PendingTree) quotaNodeCreated(e *Entry) {
	if !d.followsQuotas {
		return
	}
	if top, ok := quotaTarget(e.path, limitsSuffix); ok {
		d.newer.quotas[string(top)] = struct{}{}
	} else if top, ok := quotaTarget(e.path, statsSuffix); ok {
		e.quota = &quotaValue{plain: d.usageOf(top)}
	}
}

// usageOf counts a subtree in the tree, and corrects that by each entry that lies in it.
func (d *PendingTree) usageOf(top []byte) Usage {
	used := d.tree.usageOf(top)
	for e := range d.entries() {
		if rest, ok := bytes.CutPrefix(e.path, top); !ok || len(rest) > 0 && rest[0] != '/' {
			continue
		}
		if id := d.tree.Find(e.path); id != 0 {
			used.Count--
			used.Bytes -= int64(d.tree.nodes.at(id).DataSize())
		}
		if e.exists {
			used.Count++
			used.Bytes += int64(e.DataSize())
		}
	}
	return used
}
