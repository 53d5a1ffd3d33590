// Package chart draws a report's charts as SVG that needs no script, font or network.
package chart

import (
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Chart is something that can be drawn.
type Chart interface {
	SVG() (string, error)
}

// These colours stay apart for colour-blind readers.
var (
	palette = []color.Color{rgb(0x0072b2), rgb(0xd55e00), rgb(0x009e73), rgb(0xcc79a7), rgb(0xe69f00), rgb(0x56b4e9)}
	ink     = rgb(0x24292f)
	faint   = rgb(0xe3e6ea)
)

func rgb(v uint32) color.Color {
	return color.RGBA{R: uint8(v >> 16), G: uint8(v >> 8), B: uint8(v), A: 0xff}
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// Axis describes an axis. A linear one starts at zero.
type Axis struct {
	Label string
	Log   bool
	// Format writes a tick's value.
	Format func(float64) string
}

// fit sets the range and ticks, once the data has been added.
func (a Axis) fit(axis *plot.Axis) {
	axis.Label.Text = a.Label
	if axis.Min > axis.Max { // There is no data.
		axis.Min, axis.Max = 1, 1
	}
	var ticks []plot.Tick
	tick := func(v float64) { ticks = append(ticks, plot.Tick{Value: v, Label: a.Format(v)}) }
	if a.Log {
		axis.Scale = plot.LogScale{}
		low, high := math.Floor(math.Log10(axis.Min)), math.Ceil(math.Log10(axis.Max))
		high = max(high, low+1)
		axis.Min, axis.Max = math.Pow(10, low), math.Pow(10, high)
		for power := low; power <= high; power++ {
			tick(math.Pow(10, power))
		}
	} else {
		top := max(axis.Max, 1e-3)
		step := math.Pow(10, math.Floor(math.Log10(top)))
		for _, fraction := range []float64{0.2, 0.5, 1, 2} {
			if top/(step*fraction) <= 6 {
				step *= fraction
				break
			}
		}
		steps := math.Ceil(top / step)
		axis.Min, axis.Max = 0, steps*step
		for i := 0.0; i <= steps; i++ {
			tick(i * step)
		}
	}
	axis.Tick.Marker = plot.ConstantTicks(ticks)
}

func newPlot(title string) (*plot.Plot, *plotter.Grid) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.TextStyle.Color, p.Title.Padding = title, sans(12), ink, 8
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.Padding, axis.Tick.Label.Font = sans(10), 4, sans(9)
		axis.Color, axis.Tick.Length, axis.Padding = ink, 3, 0
	}
	p.Legend.TextStyle.Font, p.Legend.Top, p.Legend.Padding = sans(10), true, 3
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = faint, faint
	p.Add(grid)
	return p, grid
}

// render draws p with its legend to the right, where it hides no data.
func render(p *plot.Plot, width, height vg.Length) (string, error) {
	const margin = 8
	svg := vgsvg.New(width, height)
	whole := draw.New(svg)
	whole.SetColor(color.White)
	whole.Fill(whole.Rectangle.Path())
	inner := draw.Crop(whole, margin, -margin, margin, -margin)
	legend := p.Legend
	p.Legend = plot.NewLegend()
	legendWidth := min(legend.Rectangle(inner).Size().X, width/3)
	p.Draw(draw.Crop(inner, 0, -legendWidth-margin, 0, 0))
	legend.Left = true
	legend.Draw(draw.Crop(inner, inner.Size().X-legendWidth, 0, 0, -24))
	var out strings.Builder
	if _, err := svg.WriteTo(&out); err != nil {
		return "", err
	}
	// Arial has the same widths as the font that the layout was made with.
	text := strings.ReplaceAll(out.String(), "font-family:Liberation Sans;", "font-family:Liberation Sans,Arial,Helvetica,sans-serif;")
	return text[strings.Index(text, "<svg"):], nil
}

// Point is a place on a chart.
type Point = plotter.XY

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
}

// SVG implements Chart.
func (l Lines) SVG() (string, error) {
	p, _ := newPlot(l.Title)
	for i, series := range l.Series {
		style := draw.LineStyle{Color: palette[i%len(palette)], Width: 1.5}
		if series.Dashed {
			style = draw.LineStyle{Color: ink, Width: 1, Dashes: []vg.Length{4, 3}}
		}
		p.Legend.Add(series.Name, &plotter.Line{LineStyle: style})
		for _, stroke := range series.Strokes {
			points := slices.DeleteFunc(slices.Clone(stroke), func(p Point) bool { return (l.X.Log && p.X <= 0) || (l.Y.Log && p.Y <= 0) })
			if len(points) == 0 {
				continue
			}
			p.Add(&plotter.Line{XYs: points, LineStyle: style})
			if series.Dots || len(points) == 1 {
				p.Add(&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: style.Color, Radius: 2, Shape: draw.CircleGlyph{}}})
			}
		}
	}
	l.X.fit(&p.X)
	l.Y.fit(&p.Y)
	return render(p, 440, 240)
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
	p, grid := newPlot(b.Title)
	grid.Horizontal.Color = nil
	p.Add(barPlotter(b.Bars))
	var names []string
	longest := 1.0
	for _, bar := range slices.Backward(b.Bars) {
		// One wild whisker must not squeeze every bar.
		names, longest = append(names, bar.Name), max(longest, bar.Value, min(bar.High, 1.5*bar.Value))
	}
	p.NominalY(names...)
	p.Y.Min, p.Y.Max, p.Y.Tick.Label.Font, p.Y.Padding = -0.6, float64(len(names))-0.4, sans(10), 4
	p.X.Min, p.X.Max = 0, longest
	b.X.fit(&p.X)
	return render(p, 600, vg.Length(90+21*len(names)))
}

type barPlotter []Bar

const labelRoom = 40

func (bars barPlotter) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	line := draw.LineStyle{Color: ink, Width: 1}
	label := p.Y.Tick.Label
	label.XAlign = draw.XLeft
	for i, bar := range bars {
		const half = 7
		middle, end := y(float64(len(bars)-1-i)), x(bar.Value)
		c.FillPolygon(palette[len(palette)-1], []vg.Point{
			{X: x(0), Y: middle - half}, {X: end, Y: middle - half}, {X: end, Y: middle + half}, {X: x(0), Y: middle + half}})
		if bar.High > 0 {
			end = x(min(bar.High, p.X.Max))
			c.StrokeLine2(line, x(bar.Low), middle, end, middle)
			c.StrokeLine2(line, x(bar.Low), middle-3, x(bar.Low), middle+3)
			if bar.High <= p.X.Max {
				c.StrokeLine2(line, end, middle-3, end, middle+3)
			}
		}
		c.FillText(label, vg.Point{X: max(end, x(1)) + 5, Y: middle}, bar.Label)
	}
	line.Dashes = []vg.Length{3, 3}
	c.StrokeLine2(line, x(1), c.Min.Y, x(1), c.Max.Y)
}

// GlyphBoxes keeps room for a label after the longest bar.
func (barPlotter) GlyphBoxes(*plot.Plot) []plot.GlyphBox {
	return []plot.GlyphBox{{X: 1, Y: 0.5, Rectangle: vg.Rectangle{Max: vg.Point{X: labelRoom, Y: 1}}}}
}
