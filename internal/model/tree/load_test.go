package tree

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"

	"rookery/jute"
)

func TestALoadOfManyBatchesIsWholeOrNamesItsFirstFault(t *testing.T) {
	paths := benchmarkPaths(6000)
	tree := plant(paths)
	sections := serialize(t, tree.View())
	renamed := func(from, to []byte) []byte { return bytes.Replace(sections, from, to, 1) }
	orphan := bytes.Replace(paths[3000], []byte("bench"), []byte("other"), 1)
	for name, test := range map[string]struct {
		sections []byte
		wantErr  string
	}{
		"whole":                     {sections, ""},
		"a repeated znode":          {renamed(paths[5999], paths[5]), "is repeated"},
		"an orphan":                 {renamed(paths[3000], orphan), "comes before its parent"},
		"cut short":                 {sections[:len(sections)*3/4], io.ErrUnexpectedEOF.Error()},
		"an orphan, then cut short": {renamed(paths[3000], orphan)[:len(sections)*6/10], "comes before its parent"},
	} {
		for _, loadWith := range []func(Options, jute.Zxid, *bufio.Reader) (*Tree, error){Load, LoadYielding} {
			loaded, err := loadWith(Options{}, 1, bufio.NewReader(bytes.NewReader(test.sections)))
			switch {
			case test.wantErr != "":
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Errorf("%s: got %v, want %q", name, err, test.wantErr)
				}
			case err != nil:
				t.Errorf("%s: %v", name, err)
			case !bytes.Equal(serialize(t, loaded.View()), sections) || loaded.Digest() != tree.Digest():
				t.Errorf("%s: the loaded tree differs", name)
			}
		}
	}
}
