package chart

import (
	"encoding/xml"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestABarsNameIsNeverCutOff(t *testing.T) {
	type text struct {
		X    float64 `xml:"x,attr"`
		Text string  `xml:",chardata"`
	}
	for _, length := range []int{5, 40, 200} {
		t.Run(strconv.Itoa(length), func(t *testing.T) {
			name := strings.Repeat("w", length)
			svg, err := Bars{
				X:    Axis{Format: func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }},
				Bars: []Bar{{Name: name, Label: "2x", Value: 2}},
			}.SVG()
			if err != nil {
				t.Fatal(err)
			}
			var drawn struct {
				Width float64 `xml:"width,attr"`
				Texts []text  `xml:"text"`
			}
			if err := xml.Unmarshal([]byte(svg), &drawn); err != nil {
				t.Fatal(err)
			}
			i := slices.IndexFunc(drawn.Texts, func(candidate text) bool { return candidate.Text == name })
			if i < 0 {
				t.Fatal("the name is not drawn")
			}
			if end, needed := drawn.Texts[i].X, widest([]string{name}); end < needed || end > drawn.Width {
				t.Errorf("a name of %.0f px ends at %.0f, in a chart of %.0f", needed, end, drawn.Width)
			}
		})
	}
}
