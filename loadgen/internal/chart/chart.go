// Package chart draws a report's charts as SVG that needs no script, font or network.
//
// It uses no plotting library, because those carry fonts and image encoders,
// and the server, which shares the binary, would have them in its resident memory.
package chart

import (
	"math"
	"slices"
)

// Chart is something that can be drawn.
type Chart interface {
	SVG() (string, error)
}

// palette holds colours that colour-blind readers can tell apart.
var palette = []colour{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"}

// Point is a place on a chart.
type Point struct{ X, Y float64 }

// Series is one colour on a Lines chart.
type Series struct {
	Name string
	// Strokes are drawn as separate lines.
	Strokes      [][]Point
	Dots, Dashed bool
}

// Lines is a line chart.
type Lines struct {
	Title  string
	X, Y   Axis
	Series []Series
	// Marks are shaded, and Sections are parted by lines. Both are named above the plot.
	Marks, Sections []Span
	// Wide draws it for the whole width of a page. End, if set, is where the X axis stops.
	Wide bool
	End  float64
}

// Span is a named stretch of the X axis.
type Span struct {
	Name     string
	From, To float64
}

func (l Lines) drawable(stroke []Point) []Point {
	return slices.DeleteFunc(slices.Clone(stroke), func(p Point) bool { return !l.X.holds(p.X) || !l.Y.holds(p.Y) })
}

// SVG implements Chart.
func (l Lines) SVG() (string, error) {
	const keyLength = 18
	width, height, top := 586.0, 320.0, marginTop
	if l.Wide {
		width, height = 1180, 240
	}
	for _, spans := range [][]Span{l.Marks, l.Sections} {
		if len(spans) > 0 {
			height, top = height+lineHeight, top+lineHeight
		}
	}
	height = max(height, top+lineHeight*float64(len(l.Series)+1))
	var xs, ys []float64
	var names []string
	for _, series := range l.Series {
		names = append(names, series.Name)
		for _, p := range l.drawable(slices.Concat(series.Strokes...)) {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
	}
	x, y := l.X.fit(xs), l.Y.fit(ys)
	if l.End > 0 {
		x = l.X.fit([]float64{l.End})
		x.endAt(l.End)
	}
	legend := width - min(widest(names)+keyLength+2*gap, width/3)
	x.from = marginLeft + widest(y.labels())
	if l.Wide {
		legend, x.from = width-wideLegend, wideMargin // Wide charts stand above each other, and their times must line up.
	}
	x.to = legend - 3*gap
	y.from, y.to = height-marginBottom, top

	c := newCanvas(width, height, l.Title)
	l.drawSpans(c, x, y)
	for _, tick := range y.ticks {
		c.line(pen{colour: faint}, Point{x.from, y.place(tick)}, Point{x.to, y.place(tick)})
		c.text(Point{x.from - gap, y.place(tick)}, anchorEnd, y.Format(tick))
	}
	c.frame(x, y.from, y.to)
	c.uprightText(Point{2 * gap, (y.from + y.to) / 2}, y.Label)
	for i, series := range l.Series {
		style := pen{colour: palette[i%len(palette)], bold: true}
		style.dashed = i >= len(palette)
		if series.Dashed {
			style = pen{colour: ink, dashed: true}
		}
		row := y.to + lineHeight*(float64(i)+0.5)
		c.line(style, Point{legend, row}, Point{legend + keyLength, row})
		c.text(Point{legend + keyLength + gap, row}, anchorStart, series.Name)
		for _, stroke := range series.Strokes {
			points := l.drawable(stroke)
			for k, p := range points {
				points[k] = (Point{x.place(p.X), y.place(p.Y)})
				if series.Dots || len(points) == 1 {
					c.dot(style.colour, points[k])
				}
			}
			c.line(style, points...)
		}
	}
	return c.finish()
}

// drawSpans leaves out a name that would run into the one before it.
func (l Lines) drawSpans(c *canvas, x, y scale) {
	row := y.to - lineHeight/2
	for kind, spans := range [][]Span{l.Marks, l.Sections} {
		free := 0.0
		for _, span := range spans {
			from, to := x.place(min(span.From, x.high)), x.place(min(span.To, x.high))
			style := pen{colour: ink, dashed: true}
			if kind == 0 {
				style = pen{colour: markEdge}
				c.box(markFill, Point{from, y.to}, Point{to, y.from})
			}
			c.line(style, Point{from, row - gap}, Point{from, y.from})
			if from >= free {
				c.text(Point{from + gap/2, row}, anchorStart, span.Name)
				free = from + gap + widest([]string{span.Name})
			}
		}
		if len(spans) > 0 {
			row -= lineHeight
		}
	}
}

// Bar is a row of a Bars chart. Its whisker runs from Low to High, if High is set.
type Bar struct {
	Name, Label      string
	Value, Low, High float64
}

// Bars is a chart of ratios: horizontal bars, and a line at 1.
type Bars struct {
	Title string
	X     Axis
	Bars  []Bar
}

// SVG implements Chart.
func (b Bars) SVG() (string, error) {
	const minWidth, minBesideNames, rowHeight, barHeight, capHeight = 800, 480, 28, 18, 8
	var names, labels []string
	lengths := []float64{1}
	for _, bar := range b.Bars {
		// One very long whisker must not make every bar too short to read.
		names, labels, lengths = append(names, bar.Name), append(labels, bar.Label), append(lengths, bar.Value, min(bar.High, 1.5*bar.Value))
	}
	x := b.X.fit(slices.DeleteFunc(lengths, func(v float64) bool { return !b.X.holds(v) }))
	x.from = widest(names) + 3*gap
	width := max(minWidth, x.from+minBesideNames)
	x.to = width - widest(labels) - 3*gap
	bottom := marginTop + rowHeight*float64(len(b.Bars))

	c := newCanvas(width, bottom+marginBottom, b.Title)
	c.frame(x, bottom, marginTop)
	for i, bar := range b.Bars {
		middle, end := marginTop+rowHeight*(float64(i)+0.5), x.place(bar.Value)
		c.text(Point{x.from - gap, middle}, anchorEnd, bar.Name)
		c.box(palette[len(palette)-1], Point{x.from, middle - barHeight/2}, Point{end, middle + barHeight/2})
		if bar.High > 0 {
			end = x.place(math.Min(bar.High, x.high))
			c.line(pen{colour: ink}, Point{x.place(bar.Low), middle}, Point{end, middle})
			for _, edge := range []float64{bar.Low, bar.High} {
				if edge <= x.high {
					c.line(pen{colour: ink}, Point{x.place(edge), middle - capHeight/2}, Point{x.place(edge), middle + capHeight/2})
				}
			}
		}
		c.text(Point{max(end, x.place(1)) + gap, middle}, anchorStart, bar.Label)
	}
	c.line(pen{colour: ink, dashed: true}, Point{x.place(1), marginTop}, Point{x.place(1), bottom})
	return c.finish()
}
