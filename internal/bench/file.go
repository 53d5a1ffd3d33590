package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxWorkloadFile = 1 << 20

// octal matches what people mean as ten and YAML reads as eight.
var octal = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// LoadWorkload returns the built-in workload of that name, or else reads a
// workload file in YAML or JSON. A mistake in it is reported with its line.
func LoadWorkload(nameOrFile string) (Workload, error) {
	var names []string
	for _, builtin := range Builtins() {
		if builtin.Name == nameOrFile {
			return builtin, nil
		}
		names = append(names, builtin.Name)
	}
	file, err := os.Open(nameOrFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Workload{}, fmt.Errorf("%q is neither a file nor one of the built-in workloads: %s", nameOrFile, strings.Join(names, ", "))
	} else if err != nil {
		return Workload{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxWorkloadFile+1))
	if err != nil {
		return Workload{}, err
	}
	if len(text) > maxWorkloadFile {
		return Workload{}, fmt.Errorf("%s is over 1 MiB, too large for a workload file", nameOrFile)
	}
	w, err := parseWorkload(text, strings.TrimSuffix(filepath.Base(nameOrFile), filepath.Ext(nameOrFile)))
	if err != nil {
		return Workload{}, fmt.Errorf("%s: %w", nameOrFile, err)
	}
	return w, nil
}

func parseWorkload(text []byte, defaultName string) (Workload, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return Workload{}, errors.New("the file has no settings")
	} else if err != nil {
		return Workload{}, err
	}
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return Workload{}, err
	} else if err == nil && second.Content[0].Tag != "!!null" {
		return Workload{}, fmt.Errorf("line %d: a second document begins; a file holds one workload", second.Line)
	}
	p := workloadParser{workload: Workload{Name: defaultName}, lines: map[string]int{}}
	if err := p.eachPair(document.Content[0], p.setting); err != nil {
		return Workload{}, err
	}
	w := p.workload.withDefaults()
	err := w.validate()
	if bad, ok := errors.AsType[*settingError](err); ok && p.lines[bad.key] > 0 {
		err = fmt.Errorf("line %d: %w", p.lines[bad.key], err)
	}
	return w, err
}

// workloadParser decodes setting by setting, because decoding the whole struct
// would cut 1.5 down to 1 and report mistakes in the words of Go's types.
type workloadParser struct {
	workload Workload
	lines    map[string]int
}

func (p *workloadParser) eachPair(node *yaml.Node, use func(key string, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected lines of the form \"name: value\", with a space after the colon", node.Line)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if earlier := p.lines[key.Value]; earlier > 0 {
			return fmt.Errorf("line %d: %q is already set on line %d", key.Line, key.Value, earlier)
		}
		p.lines[key.Value] = key.Line
		if err := use(key.Value, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (p *workloadParser) setting(key string, value *yaml.Node) error {
	if key == "mix" {
		p.workload.Mix = map[string]float64{}
		return p.eachPair(value, func(operation string, weight *yaml.Node) error {
			var number float64
			err := p.scalar(operation, weight, reflect.ValueOf(&number).Elem())
			p.workload.Mix[operation] = number
			return err
		})
	}
	var known []string
	for field, target := range reflect.ValueOf(&p.workload).Elem().Fields() {
		if field.Tag.Get("yaml") == key {
			return p.scalar(key, value, target)
		}
		known = append(known, field.Tag.Get("yaml"))
	}
	return fmt.Errorf("line %d: unknown setting %q; use %s", p.lines[key], key, strings.Join(known, ", "))
}

func (p *workloadParser) scalar(key string, value *yaml.Node, target reflect.Value) error {
	want, fits := "a word", value.ShortTag() != "!!null"
	switch target.Kind() {
	case reflect.Int:
		want, fits = "a whole number above 0", value.ShortTag() == "!!int"
	case reflect.Uint64:
		want, fits = "a whole number", value.ShortTag() == "!!int"
	case reflect.Float64:
		want = "a number"
	case reflect.Bool:
		want = "true or false"
	}
	fits = fits && value.Decode(target.Addr().Interface()) == nil
	if key == "zipf_exponent" {
		want += " above 0"
	}
	if strings.HasSuffix(want, " above 0") && target.IsZero() {
		fits = false // Zero would silently mean the default.
	}
	if target.Kind() != reflect.String && octal.MatchString(value.Value) {
		want, fits = want+" with no 0 in front", false
	}
	if !fits {
		return fmt.Errorf("line %d: %q must be %s, not %q", p.lines[key], key, want, value.Value)
	}
	return nil
}
