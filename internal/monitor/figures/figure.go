// Package figures is what a server reports about itself, as plain structs. The
// stages fill them in, and the monitoring ports show them.
package figures

// Kind says how a figure moves.
type Kind uint8

// The kinds of figure.
const (
	Gauge Kind = iota
	Counter
	Summary
	// Histogram is only for Prometheus, which can sum it over members.
	Histogram
)

// NamespaceLabel is Java's label for a child of the root. Its values are the only users' text among the figures.
const NamespaceLabel = "key"

// Figure is one number or summary. mntr, the monitor command and Prometheus all show the same list.
type Figure struct {
	Name, Help string
	Kind       Kind
	// Label and LabelValue set it apart from others of its name.
	Label, LabelValue string

	// Value is a Summary's or a Histogram's sum.
	Value    float64
	Count    int64
	Min, Max float64
	// Quantiles is nil where only totals are kept.
	Quantiles map[float64]float64
	Buckets   []Bucket
}

// Bucket counts all of a Histogram's values up to a bound.
type Bucket struct {
	Bound float64
	Count int64
}
