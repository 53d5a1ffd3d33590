package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rookery/loadgen/internal/input"
)

const maxWorkloadFile = 1 << 20

// Load returns the built-in workload of that name, or else reads a
// workload file in YAML or JSON. A mistake in it is reported with its line.
func Load(nameOrFile string) (Workload, error) {
	var names []string
	for _, builtin := range Builtins() {
		if builtin.Name == nameOrFile {
			return builtin, nil
		}
		names = append(names, builtin.Name)
	}
	file, err := os.Open(nameOrFile)
	if errors.Is(err, fs.ErrNotExist) {
		if name := input.Keyword(nameOrFile); slices.Contains(names, name) {
			return Load(name)
		}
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
	decoder := yaml.NewDecoder(strings.NewReader(plainYAML(text)))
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
	w := p.workload.WithDefaults()
	err := w.Validate()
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
		key, line := spelling(pair[0].Value), pair[0].Line
		if earlier := p.lines[key]; earlier > 0 {
			return fmt.Errorf("line %d: %q is already set on line %d", line, key, earlier)
		}
		p.lines[key] = line
		if err := use(key, cmp.Or(pair[1].Alias, pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// settingNames follows the order of Workload's fields.
func settingNames() (names []string) {
	for field := range reflect.TypeFor[Workload]().Fields() {
		names = append(names, field.Tag.Get("yaml"))
	}
	return names
}

// spelling returns a file's key as the settings and operations are spelled.
func spelling(key string) string {
	for _, name := range settingNames() {
		if sameSetting(key, name) {
			return name
		}
	}
	return input.Keyword(key)
}

func (p *workloadParser) setting(key string, value *yaml.Node) error {
	known := settingNames()
	index := slices.Index(known, key)
	if index < 0 {
		return fmt.Errorf("line %d: unknown setting %q; use %s", p.lines[key], key, strings.Join(known, ", "))
	}
	if key == "mix" {
		return p.mix(value)
	}
	target, text := reflect.ValueOf(&p.workload).Elem().Field(index), input.Keyword(value.Value)
	switch key {
	case "name":
		text = strings.TrimSpace(value.Value)
	case "rate":
		text = strings.TrimSpace(strings.TrimSuffix(text, "/s"))
	}
	if target.Kind() == reflect.String {
		if value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" {
			return p.mistake(key, "a word", value)
		}
		target.SetString(text)
		return nil
	}
	want, ok := decodeValue(text, target)
	if ok && target.IsZero() && (target.Kind() == reflect.Int || key == "zipf_exponent") {
		want, ok = want+" above 0", false // Zero would silently mean the default.
	}
	if !ok {
		return p.mistake(key, want, value)
	}
	return nil
}

// mix takes weights that are all percentages, or none: beside 90%, a bare 0.1 could be 10% or 0.1%.
func (p *workloadParser) mix(node *yaml.Node) error {
	p.workload.Mix = map[string]float64{}
	var percentages bool
	return p.eachPair(node, func(operation string, value *yaml.Node) error {
		text, percentage := strings.CutSuffix(input.Keyword(value.Value), "%")
		if len(p.workload.Mix) > 0 && percentage != percentages {
			return fmt.Errorf("line %d: only some of the weights have a %%; give it to all or to none", p.lines[operation])
		}
		percentages = percentage
		var weight float64
		if want, ok := decodeValue(strings.TrimSpace(text), reflect.ValueOf(&weight).Elem()); !ok {
			return p.mistake(operation, want, value)
		}
		p.workload.Mix[operation] = weight
		return nil
	})
}

func (p *workloadParser) mistake(key, want string, value *yaml.Node) error {
	return fmt.Errorf("line %d: %q must be %s, not %q", p.lines[key], key, want, value.Value)
}
