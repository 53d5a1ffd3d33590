package workloads_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/workloads"
)

const sampleWorkload = `# Mostly reads.
sessions: 200
depth: 4
mix:
  get: 90
  set: 9.5
znodes: 5000
keys: zipf
seed: 7
`

func load(t *testing.T, text string) (workloads.Workload, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return workloads.Load(path)
}

func TestWorkloadFileHoweverItIsSaved(t *testing.T) {
	want := workloads.Workload{Name: "app", Sessions: 200, Depth: 4, Mix: loadtest.Weights{"get": 90, "set": 9.5}, Znodes: 5000, Keys: "zipf", Seed: 7}.WithDefaults()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleWorkload)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":                      sampleWorkload,
		"CRLF and a BOM":             "\ufeff" + strings.ReplaceAll(sampleWorkload, "\n", "\r\n"),
		"trailing spaces":            strings.ReplaceAll(sampleWorkload, "\n", "  \n\n"),
		"UTF-16":                     utf16,
		"capitals":                   strings.ToUpper(sampleWorkload),
		"wide letters":               strings.Replace(sampleWorkload, "zipf", "ｚｉｐｆ", 1),
		"tabs":                       strings.ReplaceAll(sampleWorkload, "  ", "\t"),
		"a tab among spaces":         strings.Replace(sampleWorkload, "  set", "\tset", 1),
		"no-break spaces":            strings.ReplaceAll(sampleWorkload, " ", "\u00a0"),
		"a Latin-1 comment":          "# Gr\xf6\xdfe\n" + sampleWorkload,
		"a code fence":               "```yaml\n" + sampleWorkload + "```\n",
		"percentages":                strings.NewReplacer("90", "90%", "9.5", "9.5 %").Replace(sampleWorkload),
		"quoted values":              `{"sessions":"200", "depth":" 4 ", "mix":{"get":"90", "set":"9.5"}, "znodes":'5000', "keys":" zipf ", "seed":"7", "watch":"False"}`,
		"whole numbers as fractions": "// Exported.\n" + `{"sessions":200.0, "depth":4.0, "mix":{"get":90, "set":9.5}, "znodes":5e3, "keys":"zipf", "seed":7.0}`,
		"other spellings":            sampleWorkload + "value-bytes: &size 100\nmaxValueBytes: *size\nScenario: Mix\nrate: 0/s\nwatch: No\n",
		"document marks":             "---\n" + sampleWorkload + "---\n",
		"JSON":                       `{"sessions":200, "depth":4, "mix":{"get":90, "set":9.5}, "znodes":5000, "keys":"zipf", "seed":7}`,
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
}

func TestWorkloadNameInJSONEscapes(t *testing.T) {
	if got, err := load(t, `{"name": "Z\u00fcrich \ud83d\udc69\u200d\ud83d\udd2c"}`); err != nil || got.Name != "Zürich 👩\u200d🔬" {
		t.Errorf("got %q, %v", got.Name, err)
	}
}

func TestWorkloadFileMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "no settings",
		"sessions=4":                             `line 1: expected lines of the form "name: value"`,
		"depth: 1\nsesions: 4":                   `line 2: unknown setting "sesions"`,
		"depth: 1\ndepth: 2":                     `line 2: "depth" is already set on line 1`,
		"depth: 1\nsessions: 1.5":                `line 2: "sessions" must be a whole number`,
		"sessions: 10,000":                       `line 1: "sessions" must be a whole number`,
		"sessions: 010":                          `line 1: "sessions" must be a whole number`,
		"sessions: 0":                            `line 1: "sessions" must be a whole number above 0`,
		"sessions:":                              `line 1: "sessions" must be`,
		"\nsessions: -3":                         "line 2: sessions is -3",
		"rate: .nan":                             "line 1: rate is NaN",
		"rate: 010":                              `line 1: "rate" must be a number`,
		"mix:\n  get: most":                      `line 2: "get" must be a number`,
		"mix:\n  get: 90%\n  set: 0.1":           "line 3: only some of the weights have a %",
		"sessions: 10.000":                       "no mark between its thousands",
		`sessions: "010"`:                        "with no 0 in front",
		"sessions: [4]":                          `line 1: "sessions" must be a whole number`,
		"keys: [zipf]":                           `line 1: "keys" must be a word`,
		"seed: 1e19":                             `line 1: "seed" must be a whole number`,
		"value_bytes: 1\nValueBytes: 2":          `line 2: "value_bytes" is already set on line 1`,
		"mix:\n  get: 1\n  read: 1":              "line 3: read is not an operation",
		"mix:\n  get: -1":                        "line 2: get has the weight -1",
		"mix: {get: 0}":                          "line 1: mix has no weight",
		"mix: {}":                                "line 1: mix has no weight",
		"mix:\n  delete: 1":                      "line 2: delete outweighs create",
		"mix:\n  get: 1\n set: 1":                "line 2",
		"scenario: ramp\nrate: 5":                "line 2: rate does not apply to scenario ramp",
		"scenario: locks":                        `line 1: scenario is "locks"`,
		"keys: hot":                              `line 1: keys is "hot"`,
		"zipf_exponent: 2":                       "line 1: zipf_exponent needs keys: zipf",
		"keys: zipf\nzipf_exponent: 0":           `line 2: "zipf_exponent" must be a number above 0`,
		"max_value_bytes: 5":                     "line 1: max_value_bytes is 5; it must be from 100",
		"sessions: 100000\ndepth: 60000":         "line 2: depth times sessions",
		"depth: 1\n---\ndepth: 2":                "line 2: a second document",
		`name: "\e[2J"`:                          "line 1: name has a control character",
		"scenario: fanout\ngroups: 2\nznodes: 1": "line 2: groups is 2",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(t, text)
			loadtest.WantError(t, err, want)
		})
	}
}

func TestBuiltins(t *testing.T) {
	for _, builtin := range workloads.Builtins() {
		if got, err := workloads.Load(builtin.Name); err != nil || got.Validate() != nil {
			t.Errorf("%s: %v, %v", builtin.Name, err, got.Validate())
		}
	}
	if got, err := workloads.Load("Mixed"); err != nil || got.Name != "mixed" {
		t.Errorf("Mixed gives %q, %v", got.Name, err)
	}
	_, err := workloads.Load("reads")
	loadtest.WantError(t, err, "read-pipelined, read-sync")
}
