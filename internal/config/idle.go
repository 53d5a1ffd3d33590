package config

import (
	"maps"
	"slices"
)

// IdleKeys returns the given keys that tune Java's server, and are accepted without effect or warning.
func (c *Config) IdleKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Shown)), func(name string) bool {
		k := findKey(name)
		return k == nil || !slices.Contains(javaTuningKeys, k.name)
	})
}
