package workloads

import (
	"bytes"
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

// Load returns the built-in workload or shape of that name, such as "mixed", "kafka" or "kafka:12", or else reads a
// workload file in YAML or JSON. A mistake in it is reported with its line.
func Load(nameOrFile string) (Workload, error) {
	var names []string
	for _, builtin := range Builtins() {
		if builtin.Name == nameOrFile {
			return builtin, nil
		}
		names = append(names, builtin.Name)
	}
	for _, shape := range Shapes() {
		names = append(names, shape.Name)
	}
	if shape, size, err := FindShape(nameOrFile); err != nil {
		return Workload{}, err
	} else if size > 0 {
		return shape.Workload(size), nil
	}
	file, err := os.Open(nameOrFile)
	if errors.Is(err, fs.ErrNotExist) {
		if name := input.Keyword(nameOrFile); name != nameOrFile && slices.Contains(names, strings.Split(name, ":")[0]) {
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
	w, p := Workload{Name: defaultName}, parser{lines: map[string]int{}}
	if err := p.decode("", document.Content[0], reflect.ValueOf(&w).Elem()); err != nil {
		return Workload{}, err
	}
	w = w.WithDefaults()
	err := w.Validate()
	if bad, ok := errors.AsType[*settingError](err); ok && p.lineOf(bad.key) > 0 {
		err = fmt.Errorf("line %d: %w", p.lineOf(bad.key), err)
	}
	return w, err
}

// File returns a workload as the text of a file, without the settings that are zero.
func (w Workload) File() ([]byte, error) {
	var document yaml.Node
	if err := document.Encode(w); err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(document.Content, 2) {
		if key := pair[0].Value; key == "paths" || key == "phases" || key == "faults" {
			for _, entry := range pair[1].Content {
				if entry.Kind == yaml.MappingNode {
					entry.Style = yaml.FlowStyle // One line for each.
				}
			}
		}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return text.Bytes(), err
}
