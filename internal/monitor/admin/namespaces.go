package admin

import (
	"fmt"
	"math"
	"strings"

	"rookery/internal/monitor/figures"
)

// addNamespaces keeps the figures of one name together, as Prometheus wants.
func (l *figureList) addNamespaces(uses []figures.Namespace, quotas []figures.NamespaceQuota) {
	add := func(name, namespace, help string, f figures.Figure) {
		f.Name, f.Help, f.Label, f.LabelValue = name+"_per_namespace", help, figures.NamespaceLabel, strings.ToValidUTF8(namespace, "?")
		*l = append(*l, f)
	}
	summaries := func(name, help string, of func(*figures.Namespace) figures.Estimate) {
		for i := range uses {
			if e := of(&uses[i]); e.Count > 0 {
				add(name, uses[i].Name, help, figures.Figure{Kind: figures.Summary, Count: int64(math.Round(e.Count)), Value: math.Round(e.Sum), Min: e.Min, Max: e.Max})
			}
		}
	}
	gauges := func(name, help string, of func(figures.NamespaceQuota) int64) {
		for _, q := range quotas {
			if value := of(q); value > 0 || strings.HasSuffix(name, "_usage") {
				add(name, q.Name, help, figures.Figure{Value: float64(value)})
			}
		}
	}
	summaries("read", "Bytes that this server's clients have read, estimated.", func(n *figures.Namespace) figures.Estimate { return n.Reads })
	summaries("write", "Bytes that the ensemble's txns have written, estimated.", func(n *figures.Namespace) figures.Estimate { return n.Writes })
	for _, use := range uses {
		if use.QuotaErrors > 0 {
			add("quota_exceeded_error", use.Name, "Writes of this server's clients that a hard quota has refused, estimated.",
				figures.Figure{Kind: figures.Counter, Value: math.Round(use.QuotaErrors)})
		}
	}
	gauges("quota_count_limit", "The quotas' limits on znodes.", func(q figures.NamespaceQuota) int64 { return q.CountLimit })
	gauges("quota_bytes_limit", "The quotas' limits on bytes.", func(q figures.NamespaceQuota) int64 { return q.BytesLimit })
	gauges("quota_count_usage", "Znodes under the quotas.", func(q figures.NamespaceQuota) int64 { return q.Count })
	gauges("quota_bytes_usage", "Bytes under the quotas.", func(q figures.NamespaceQuota) int64 { return q.Bytes })
}

// inKey returns a namespace as part of a key of mntr. Unlike Java it spells out the bytes that would break a parser.
func inKey(namespace string) string {
	var key []byte
	for _, b := range []byte(namespace) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' || b == '.' {
			key = append(key, b)
		} else {
			key = fmt.Appendf(key, "_x%02x", b)
		}
	}
	return string(key)
}
