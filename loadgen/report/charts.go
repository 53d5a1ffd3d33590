package report

import (
	"math"
	"strconv"

	"rookery/loadgen/internal/chart"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
)

func timeChart(title, xLabel, yLabel string) chart.Lines {
	return chart.Lines{Title: title, X: chart.Axis{Label: xLabel, Format: formatTick}, Y: chart.Axis{Label: yLabel, Format: formatTick}}
}

func overTime(seconds []results.Summary, offset float64, value func(results.Summary) float64) (points []chart.Point) {
	for second, summary := range seconds {
		points = append(points, chart.Point{X: offset + float64(second) + 0.5, Y: value(summary)})
	}
	return points
}

// percentileChart has "one in x is slower" along its axis, which gives each further nine the same width.
func percentileChart() chart.Lines {
	return chart.Lines{
		Title: "Latency by percentile",
		X: chart.Axis{Label: "percentile", Log: true, Format: func(x float64) string {
			return strconv.FormatFloat(100-100/x, 'g', 10, 64)
		}},
		Y: chart.Axis{Label: format.UnitTime, Log: true, Format: formatTick},
	}
}

func byPercentile(s results.Summary, name string) (chart.Series, error) {
	histogram, err := s.DecodeHistogram()
	if err != nil {
		return chart.Series{}, err
	}
	const pointsPerNine, mostNines = 12, 5
	var points []chart.Point
	for i := 1; i <= pointsPerNine*mostNines; i++ {
		x := math.Pow(10, float64(i)/pointsPerNine)
		if x > float64(histogram.TotalCount()) {
			break
		}
		points = append(points, chart.Point{X: x, Y: float64(histogram.ValueAtPercentile(100-100/x)) / 1e6})
	}
	return chart.Series{Name: name, Strokes: [][]chart.Point{points}}, nil
}

func formatTick(v float64) string {
	switch {
	case v >= 1e6:
		return format.Number(v/1e6) + "M"
	case v >= 1e4:
		return format.Number(v/1e3) + "k"
	}
	return format.Number(v)
}
