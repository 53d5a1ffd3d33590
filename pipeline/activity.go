package pipeline

import (
	"cmp"
	"maps"
	"slices"

	"rookery/internal/config"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/shared"
)

// Activity returns what each frontend has served lately. It waits for none of them.
func (p *Pipeline) Activity() (all []figures.Activity) {
	for _, f := range p.frontends {
		all = append(all, f.Activity(p.options.Scheduler.Now()))
	}
	return all
}

// Namespaces returns the figures that are named after the root's children, if the settings let anyone see those names.
func (p *Pipeline) Namespaces() ([]figures.Namespace, []figures.NamespaceQuota) {
	t := p.state.Tree.Read().Tree
	defer p.state.Tree.EndRead()
	switch p.options.Config.NamespaceFigures {
	case config.NamespacesNever:
		return nil, nil
	case config.NamespacesIfPublic:
		if t.ACL(t.Find(nil)).Anyone&jute.PermRead == 0 || !p.state.Authority.Satisfied(nil) || p.options.Config.ClientAddress == "" {
			return nil, nil
		}
	}
	return p.state.Namespaces.List(t), namespaceQuotas(t)
}

// namespaceQuotas looks at so few znodes that it may hold the tree's lock.
func namespaceQuotas(t *tree.Tree) []figures.NamespaceQuota {
	const quotaRoot, maxVisited = "/zookeeper/quota", 2048
	pending := tree.NewPendingTree(t)
	pending.FollowQuotas()
	sums := map[string]figures.NamespaceQuota{}
	paths := []string{""}
	for i := 0; i < len(paths); i++ {
		path := paths[i]
		if quota, found := pending.Quota([]byte(path)); found && len(quota.Path) == len(path) {
			name := string(shared.NamespaceOf(quota.Path))
			if _, known := sums[name]; !known && len(sums) >= shared.MaxNamespaces {
				name = shared.OtherNamespaces
			}
			sum := sums[name]
			sum.Name, sum.Count, sum.Bytes = name, sum.Count+max(quota.Used.Count, 0), sum.Bytes+max(quota.Used.Bytes, 0)
			sum.CountLimit += limitInForce(quota.Hard.Count, quota.Soft.Count)
			sum.BytesLimit += limitInForce(quota.Hard.Bytes, quota.Soft.Bytes)
			sums[name] = sum
			continue // Quotas do not nest.
		}
		if id := t.Find([]byte(quotaRoot + path)); id != 0 && len(paths)+t.NumChildren(id) <= maxVisited {
			names := jute.NewDecoder(t.AppendChildren(nil, id))
			for range names.Count() {
				paths = append(paths, path+"/"+string(names.Buffer()))
			}
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b figures.NamespaceQuota) int { return cmp.Compare(a.Name, b.Name) })
}

func limitInForce(hard, soft int64) int64 {
	if hard >= 0 {
		return hard
	}
	return max(soft, 0)
}
