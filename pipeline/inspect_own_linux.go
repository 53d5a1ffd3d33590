package pipeline

import (
	"slices"

	"rookery/internal/monitor/figures"
)

// ownFigures gathers what parts of the pipeline report about themselves.
func (p *Pipeline) ownFigures() []figures.Figure {
	return slices.Concat(p.passwordFigures(), p.budget.figures(), p.snapshots.figures())
}
