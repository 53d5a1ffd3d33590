package workloads

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rookery/loadgen/script"
)

const defaultValueBytes = 100

// Path describes a set of znodes that populations can share. Its fields are those of a Workload, but values may be empty.
type Path struct {
	Znodes        int     `json:"znodes" yaml:"znodes,omitempty"`
	Children      int     `json:"children" yaml:"children,omitempty"`
	ValueBytes    int     `json:"value_bytes" yaml:"value_bytes"`
	MaxValueBytes int     `json:"max_value_bytes" yaml:"max_value_bytes,omitempty"`
	Keys          string  `json:"keys" yaml:"keys,omitempty"`
	ZipfExponent  float64 `json:"zipf_exponent,omitempty" yaml:"zipf_exponent,omitempty"`
	// NameBytes is how long the znodes' names are, if that is over 6. It sets the size of a list.
	NameBytes int `json:"name_bytes,omitempty" yaml:"name_bytes,omitempty"`
}

// OwnPath returns the znodes that a population describes for itself.
func (w Workload) OwnPath() Path {
	return Path{Znodes: w.Znodes, Children: w.Children, ValueBytes: w.ValueBytes, MaxValueBytes: w.MaxValueBytes, Keys: w.Keys, ZipfExponent: w.ZipfExponent}
}

// Shape returns the path as a script takes it.
func (p Path) Shape() script.Shape {
	return script.Shape{Znodes: p.Znodes, Children: p.Children, MinValue: p.ValueBytes, MaxValue: p.MaxValueBytes, Zipf: p.ZipfExponent, NameSize: p.NameBytes}
}

// Parents returns how many parents its znodes have.
func (p Path) Parents() int { return (p.Znodes + p.Children - 1) / p.Children }

func (p Path) withDefaults() Path {
	p.Znodes, p.Children = cmp.Or(p.Znodes, 10_000), cmp.Or(p.Children, 100)
	p.MaxValueBytes, p.Keys = cmp.Or(p.MaxValueBytes, p.ValueBytes), cmp.Or(p.Keys, "uniform")
	if p.Keys == "zipf" {
		p.ZipfExponent = cmp.Or(p.ZipfExponent, 0.99)
	}
	return p
}

func (p Path) validate() error {
	switch {
	case p.Keys != "uniform" && p.Keys != "zipf":
		return badSetting("keys", "is %q; use uniform or zipf", p.Keys)
	case p.Keys == "uniform" && p.ZipfExponent != 0:
		return badSetting("zipf_exponent", "needs keys: zipf")
	case !(p.ZipfExponent >= 0 && p.ZipfExponent <= 10):
		return badSetting("zipf_exponent", "is %v; it must be above 0 and at most 10", p.ZipfExponent)
	}
	return checkLimits(limit{"znodes", p.Znodes, 1, script.MaxNames}, limit{"children", p.Children, 1, script.MaxNames},
		limit{"value_bytes", p.ValueBytes, 0, maxValueBytes}, limit{"max_value_bytes", p.MaxValueBytes, p.ValueBytes, maxValueBytes},
		limit{"name_bytes", p.NameBytes, 0, MaxNameBytes})
}

func (w Workload) validatePaths() error {
	for _, name := range slices.Sorted(maps.Keys(w.Paths)) {
		if !plainName.MatchString(name) {
			return badSetting("paths."+name, "is the name of a path, which "+plainNameRule)
		}
		if err := w.Paths[name].validate(); err != nil {
			return within("paths", name, name, err)
		}
	}
	return nil
}

// pathOf returns the znodes that a step or a watch of population p means by name.
func (w Workload) pathOf(p Workload, name string) (path Path, known bool) {
	name = cmp.Or(name, p.Path)
	if name == "" {
		return p.OwnPath(), true
	}
	path, known = w.Paths[name]
	return path, known
}

func (w Workload) unknownPath(key, name string) error {
	return badSetting(key, "names the path %q, which is not under paths (%s)", name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(w.Paths)), ", "), "there are none"))
}

// UsesOwnPath says whether anything that population p does is on znodes that it describes for itself.
func (w Workload) UsesOwnPath(p Workload) bool {
	uses := p.Scenario != Mix || p.Watch || slices.ContainsFunc(p.Watches, func(watch Watch) bool { return watch.Path == "" })
	for entry := range w.EntriesOf(p) {
		uses = uses || entry.Path == ""
	}
	return uses && p.Path == ""
}
