package config

import "fmt"

// unwired lists the settings that are read but that no part of the server acts on.
var unwired = func(c *Config, e *Ensemble) map[string]bool {
	return map[string]bool{}
}

// refuseUnwired stops a server whose settings ask for what it does not act on.
func (r *reader) refuseUnwired() error {
	ensemble := r.Ensemble
	if ensemble == nil {
		ensemble = new(Ensemble)
	}
	for name, asked := range unwired(&r.Config, ensemble) {
		if asked {
			return fmt.Errorf("%s: %w", r.source(), unsupported(name))
		}
	}
	return nil
}
