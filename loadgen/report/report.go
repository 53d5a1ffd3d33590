// Package report shows results as one HTML page that works offline, or as single SVG charts.
package report

import (
	_ "embed" // For the page's template.
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/internal/input"
	"rookery/loadgen/results"
)

// Report gathers results, to show them as one page or as single charts.
type Report struct {
	Comparisons []*results.Comparison
	Capacities  []*results.Capacity
	Runs        []*results.Run
}

// Add reads the JSON of a run, a capacity search or a comparison.
func (r *Report) Add(text []byte) error {
	text = input.ToUTF8(text) // PowerShell saves standard output as UTF-16.
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(text, &keys); err != nil {
		return fmt.Errorf("this is not a result in JSON: %w", err)
	}
	switch {
	case keys["per_second"] != nil:
		return addDecoded(&r.Runs, text, func(*results.Run) bool { return true })
	case keys["steps"] != nil:
		return addDecoded(&r.Capacities, text, func(c *results.Capacity) bool {
			return len(c.Steps) > 0 && !slices.ContainsFunc(c.Steps, func(s results.Step) bool { return s.Run == nil })
		})
	case keys["workloads"] != nil:
		return addDecoded(&r.Comparisons, text, isComplete)
	}
	return errors.New("this JSON was not written by bench run, capacity, compare or merge")
}

func addDecoded[T any](list *[]*T, text []byte, complete func(*T) bool) error {
	result := new(T)
	if err := json.Unmarshal(text, result); err != nil {
		return err
	}
	if !complete(result) {
		return errors.New("parts of this result are missing")
	}
	*list = append(*list, result)
	return nil
}

func isComplete(c *results.Comparison) bool {
	for _, compared := range c.Workloads {
		for _, figure := range compared.AllFigures() {
			if compared.Error == "" && len(figure.Figures) != len(c.Targets) {
				return false
			}
			if slices.ContainsFunc(figure.Figures, func(s results.TargetFigures) bool { return slices.Contains(s.Runs, nil) }) {
				return false
			}
		}
	}
	return len(c.Targets) > 0
}

//go:embed report.html
var pageTemplate string

// WriteHTML writes one page that needs no other file and no network.
func (r *Report) WriteHTML(w io.Writer) error {
	sections, err := r.sections()
	if err != nil {
		return err
	}
	page, err := template.New("report").Funcs(template.FuncMap{"svg": func(f figure) (template.HTML, error) {
		svg, err := f.chart.SVG()
		return template.HTML(svg), err // The SVG writer has escaped every label.
	}}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, sections)
}

// WriteChart writes one of the page's charts as an SVG file. The page gives
// each chart's name below it, and the error for an unknown name lists them.
func (r *Report) WriteChart(w io.Writer, name string) error {
	sections, err := r.sections()
	if err != nil {
		return err
	}
	var names []string
	for _, s := range sections {
		for _, f := range s.Figures {
			names = append(names, format.Printable(f.Name))
			if f.Name != name {
				continue
			}
			svg, err := f.chart.SVG()
			if err == nil {
				_, err = io.WriteString(w, svg)
			}
			return err
		}
	}
	return fmt.Errorf("there is no chart called %q; these results have %s", name, strings.Join(names, ", "))
}
