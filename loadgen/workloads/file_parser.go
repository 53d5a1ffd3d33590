package workloads

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rookery/loadgen/internal/input"
)

// maxSettings bounds what a file may expand to through YAML's aliases.
const maxSettings = 100_000

// parser decodes setting by setting, because decoding the whole struct
// would cut 1.5 down to 1 and report mistakes in the words of Go's types.
type parser struct {
	// lines has the line of each setting, by the way to it, such as "populations.0.rate".
	lines map[string]int
}

// lineOf returns the line of a setting, or of the nearest thing around it that the file has.
func (p *parser) lineOf(key string) int {
	for p.lines[key] == 0 && key != "" {
		key = key[:max(strings.LastIndexByte(key, '.'), 0)]
	}
	return p.lines[key]
}

func join(at, key string) string { return strings.TrimPrefix(at+"."+key, ".") }

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	return key
}

func (p *parser) decode(at string, node *yaml.Node, target reflect.Value) error {
	node = cmp.Or(node.Alias, node)
	if len(p.lines) > maxSettings {
		return fmt.Errorf("line %d: the file has over %d settings", node.Line, maxSettings)
	}
	switch value := target.Addr().Interface().(type) {
	case *map[string]float64:
		return p.mix(at, node, value)
	case *Path:
		value.ValueBytes = defaultValueBytes // Here 0 means empty values.
	case *[]Workload:
		if at != "populations" {
			return fmt.Errorf("line %d: a population cannot have populations", p.lines[at])
		}
	case *Watch:
		if node.Kind == yaml.ScalarNode {
			return p.scalar(join(at, "kind"), node, reflect.ValueOf(&value.Kind).Elem())
		}
	}
	switch target.Kind() {
	case reflect.Struct:
		return p.settings(at, node, target)
	case reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		return p.eachPair(at, node, input.Keyword, func(key string, value *yaml.Node) error {
			entry := reflect.New(target.Type().Elem()).Elem()
			err := p.decode(join(at, key), value, entry)
			target.SetMapIndex(reflect.ValueOf(key), entry)
			return err
		})
	case reflect.Slice:
		return p.list(at, node, target)
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return p.decode(at, node, target.Elem())
	}
	return p.scalar(at, node, target)
}

func (p *parser) eachPair(at string, node *yaml.Node, spelling func(string) string, use func(key string, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected lines of the form \"name: value\", with a space after the colon", node.Line)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, line := spelling(pair[0].Value), pair[0].Line
		if earlier := p.lines[join(at, key)]; earlier > 0 {
			return fmt.Errorf("line %d: %q is already set on line %d", line, key, earlier)
		}
		p.lines[join(at, key)] = line
		if err := use(key, cmp.Or(pair[1].Alias, pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) settings(at string, node *yaml.Node, target reflect.Value) error {
	var known []string
	for field := range target.Type().Fields() {
		known = append(known, keyOf(field))
	}
	spelling := func(key string) string {
		if i := slices.IndexFunc(known, func(name string) bool { return sameSetting(key, name) }); i >= 0 {
			return known[i]
		}
		return input.Keyword(key)
	}
	return p.eachPair(at, node, spelling, func(key string, value *yaml.Node) error {
		index := slices.Index(known, key)
		if index < 0 {
			return fmt.Errorf("line %d: unknown setting %q; use %s", p.lines[join(at, key)], key, strings.Join(known, ", "))
		}
		return p.decode(join(at, key), value, target.Field(index))
	})
}

// list takes a single entry as a list of one.
func (p *parser) list(at string, node *yaml.Node, target reflect.Value) error {
	entries := node.Content
	if node.Kind != yaml.SequenceNode {
		entries = []*yaml.Node{node}
	}
	if len(entries) == 0 {
		return fmt.Errorf("line %d: the list is empty; fill it or leave it out", node.Line)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(entries), len(entries)))
	for i, entry := range entries {
		key := join(at, fmt.Sprint(i))
		p.lines[key] = entry.Line
		if err := p.decode(key, entry, target.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) scalar(at string, node *yaml.Node, target reflect.Value) error {
	key, text := at[strings.LastIndexByte(at, '.')+1:], input.Keyword(node.Value)
	switch {
	case at == "name":
		text = strings.TrimSpace(node.Value)
	case key == "rate":
		text = strings.TrimSpace(strings.TrimSuffix(text, "/s"))
	}
	if duration, ok := target.Addr().Interface().(*Duration); ok {
		if duration.UnmarshalText([]byte(text)) != nil {
			return p.mistake(at, "a time with its unit, such as 30s", node)
		}
		return nil
	}
	if target.Kind() == reflect.String {
		if node.Kind != yaml.ScalarNode || node.ShortTag() == "!!null" {
			return p.mistake(at, "a word", node)
		}
		target.SetString(text)
		return nil
	}
	want, ok := decodeValue(text, target)
	emptyValues := strings.HasPrefix(at, "paths.") && strings.HasSuffix(key, "value_bytes")
	if ok && target.IsZero() && !emptyValues && (target.Kind() == reflect.Int || key == "zipf_exponent") {
		want, ok = want+" above 0", false // Zero would silently mean the default.
	}
	if !ok {
		return p.mistake(at, want, node)
	}
	return nil
}

// mix takes weights that are all percentages, or none: beside 90%, a bare 0.1 could be 10% or 0.1%.
func (p *parser) mix(at string, node *yaml.Node, mix *map[string]float64) error {
	*mix = map[string]float64{}
	var percentages bool
	return p.eachPair(at, node, input.Keyword, func(operation string, value *yaml.Node) error {
		text, percentage := strings.CutSuffix(input.Keyword(value.Value), "%")
		if len(*mix) > 0 && percentage != percentages {
			return fmt.Errorf("line %d: only some of the weights have a %%; give it to all or to none", p.lines[join(at, operation)])
		}
		percentages = percentage
		var weight float64
		if want, ok := decodeValue(strings.TrimSpace(text), reflect.ValueOf(&weight).Elem()); !ok {
			return p.mistake(join(at, operation), want, value)
		}
		(*mix)[operation] = weight
		return nil
	})
}

func (p *parser) mistake(at, want string, value *yaml.Node) error {
	return fmt.Errorf("line %d: %q must be %s, not %q", p.lineOf(at), at[strings.LastIndexByte(at, '.')+1:], want, value.Value)
}
