package pipeline

import (
	"slices"

	"rookery/internal/admin"
)

// ownFigures gathers what parts of the pipeline report about themselves.
func (p *Pipeline) ownFigures() []admin.Figure {
	return slices.Concat(p.passwordFigures(), p.budget.figures(), p.snapshots.figures())
}
