package chart

import (
	"encoding/xml"
	"fmt"
	"strings"
	"unicode/utf8"
)

type colour string

const (
	ink      colour = "#24292f"
	faint    colour = "#e3e6ea"
	markFill colour = "#fbe9e7"
	markEdge colour = "#c62828"
)

// Lengths, in pixels.
const (
	fontSize, titleSize, lineHeight     = 13, 16, 20
	gap                                 = 7.0
	marginTop, marginLeft, marginBottom = 44.0, 38.0, 54.0
	wideMargin, wideLegend              = 84.0, 180.0
)

type anchor string

const (
	anchorStart  anchor = "start"
	anchorMiddle anchor = "middle"
	anchorEnd    anchor = "end"
)

type pen struct {
	colour       colour
	bold, dashed bool
}

// widest estimates from above, since the reader's font is not known.
func widest(texts []string) (width float64) {
	const emsPerCharacter = 0.58
	for _, text := range texts {
		width = max(width, emsPerCharacter*fontSize*float64(utf8.RuneCountInString(text)))
	}
	return width
}

// canvas is an SVG being written. All text goes through label, which escapes it.
type canvas struct {
	out strings.Builder
	err error
}

func newCanvas(width, height float64, title string) *canvas {
	c := new(canvas)
	fmt.Fprintf(&c.out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" `+
		`font-family="Arial,Helvetica,sans-serif" font-size="%d" fill="%s">`+"\n", width, height, fontSize, ink)
	c.box("white", Point{}, Point{width, height})
	c.label(fmt.Sprintf(`x="%.1f" y="%d" font-size="%d"`, width/2, lineHeight, titleSize), anchorMiddle, title)
	return c
}

func (c *canvas) finish() (string, error) { return c.out.String() + "</svg>\n", c.err }

func (c *canvas) label(attributes string, align anchor, text string) {
	fmt.Fprintf(&c.out, `<text %s dy="0.35em" text-anchor="%s">`, attributes, align)
	if err := xml.EscapeText(&c.out, []byte(text)); err != nil {
		c.err = err
	}
	c.out.WriteString("</text>\n")
}

func (c *canvas) text(at Point, align anchor, text string) {
	c.label(fmt.Sprintf(`x="%.1f" y="%.1f"`, at.X, at.Y), align, text)
}

func (c *canvas) uprightText(at Point, text string) {
	c.label(fmt.Sprintf(`transform="translate(%.1f %.1f) rotate(-90)"`, at.X, at.Y), anchorMiddle, text)
}

func (c *canvas) box(fill colour, from, to Point) {
	fmt.Fprintf(&c.out, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", from.X, from.Y, to.X-from.X, to.Y-from.Y, fill)
}

func (c *canvas) dot(fill colour, at Point) {
	fmt.Fprintf(&c.out, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`+"\n", at.X, at.Y, fill)
}

func (c *canvas) line(style pen, points ...Point) {
	fmt.Fprintf(&c.out, `<polyline fill="none" stroke="%s"`, style.colour)
	if style.bold {
		c.out.WriteString(` stroke-width="2"`)
	}
	if style.dashed {
		c.out.WriteString(` stroke-dasharray="5 4"`)
	}
	c.out.WriteString(` points="`)
	for _, p := range points {
		fmt.Fprintf(&c.out, "%.1f,%.1f ", p.X, p.Y)
	}
	c.out.WriteString("\"/>\n")
}

// frame draws the horizontal axis with its grid and labels, and the line of the vertical one.
func (c *canvas) frame(x scale, bottom, top float64) {
	for _, tick := range x.ticks {
		c.line(pen{colour: faint}, Point{x.place(tick), top}, Point{x.place(tick), bottom})
		c.text(Point{x.place(tick), bottom + 2*gap}, anchorMiddle, x.Format(tick))
	}
	c.line(pen{colour: ink}, Point{x.from, top}, Point{x.from, bottom}, Point{x.to, bottom})
	c.text(Point{(x.from + x.to) / 2, bottom + 2*gap + lineHeight}, anchorMiddle, x.Label)
}
