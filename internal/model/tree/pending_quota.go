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

// FollowQuotas makes the PendingTree track the use of each quota, which Quota needs. Call it before the first change.
func (p *PendingTree) FollowQuotas() { p.followsQuotas = true }

// Quota returns the nearest quota at or above path, after the changes made so far.
func (p *PendingTree) Quota(path []byte) (Quota, bool) {
	top, limits, stats := p.governing(path)
	if stats == nil {
		return Quota{}, false
	}
	limit := p.quotaValue(limits)
	return Quota{Path: top, Used: p.quotaValue(stats).plain, Soft: limit.plain, Hard: limit.hard}, true
}

// governing finds the longest prefix of path that has a limits node. It may have no stats node.
func (p *PendingTree) governing(path []byte) (top []byte, limits, stats *Entry) {
	lists := [...]map[string]struct{}{p.tree.quotas, p.older.quotas, p.newer.quotas}
	if !p.followsQuotas || len(lists[0])+len(lists[1])+len(lists[2]) == 0 {
		return nil, nil, nil
	}
	for top = path; len(top) > 1; top = Parent(top) {
		for _, list := range lists {
			if _, listed := list[string(top)]; !listed {
				continue
			}
			limits = p.quotaNode(top, limitsSuffix)
			if limits != nil {
				return top, limits, p.quotaNode(top, statsSuffix)
			}
		}
	}
	return nil, nil, nil
}

func (p *PendingTree) quotaNode(top []byte, suffix string) *Entry {
	p.quotaPath = appendQuotaPath(p.quotaPath[:0], top, suffix)
	return p.Find(p.quotaPath)
}

// quotaValue returns the parsed value of a limits or stats node. If the entry has none yet, no txn in flight has
// changed the node, so the tree's value is current.
func (p *PendingTree) quotaValue(e *Entry) *quotaValue {
	if e.quota == nil {
		e.quota = parseQuotaValue(p.tree.Data(p.tree.Find(e.path)))
	}
	return e.quota
}

// account adds a change at path to the stats of its quota.
func (p *PendingTree) account(path []byte, change Usage) {
	if _, _, stats := p.governing(path); stats != nil {
		used := p.quotaValue(stats).plain
		p.save(stats)
		stats.quota = &quotaValue{plain: Usage{Count: used.Count + change.Count, Bytes: used.Bytes + change.Bytes}}
	}
}

// quotaNodeFilled is called whenever an entry gets a value, and parses the value if the entry is a quota node.
func (p *PendingTree) quotaNodeFilled(e *Entry, data []byte) {
	if p.followsQuotas && hasPrefix(e.path, quotaPath) {
		e.quota = parseQuotaValue(data)
	}
}

func (p *PendingTree) quotaNodeCreated(e *Entry) {
	if !p.followsQuotas {
		return
	}
	if top, ok := quotaTarget(e.path, limitsSuffix); ok {
		p.newer.quotas[string(top)] = struct{}{}
	} else if top, ok := quotaTarget(e.path, statsSuffix); ok {
		e.quota = &quotaValue{plain: p.usageOf(top)}
	}
}

// usageOf counts a subtree in the tree, and then corrects the count for the pending changes inside that subtree.
func (p *PendingTree) usageOf(top []byte) Usage {
	used := p.tree.usageOf(top)
	for e := range p.entries() {
		if rest, ok := bytes.CutPrefix(e.path, top); !ok || len(rest) > 0 && rest[0] != '/' {
			continue
		}
		if id := p.tree.Find(e.path); id != 0 {
			used.Count--
			used.Bytes -= int64(len(p.tree.Data(id)))
		}
		if e.exists {
			used.Count++
			used.Bytes += int64(e.DataSize())
		}
	}
	return used
}
