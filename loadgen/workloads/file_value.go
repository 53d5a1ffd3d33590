package workloads

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rookery/loadgen/internal/input"
)

var (
	// octal matches a number such as 010, which people mean as ten and YAML reads as eight.
	octal = regexp.MustCompile(`^[-+]?0[0-9_]+$`)
	// grouped matches a number such as 1.000, which is a thousand in some countries and one in others.
	grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([.,]\d{3})+$`)

	withoutSeparators = strings.NewReplacer("_", "", "-", "", " ", "")
)

// sameSetting says whether a file's key names a setting, as value-bytes and valueBytes name value_bytes.
func sameSetting(key, setting string) bool {
	return withoutSeparators.Replace(input.Keyword(key)) == withoutSeparators.Replace(setting)
}

// decodeValue sets target from text, whether or not the file had it in quotes.
// If it cannot, it returns what it wanted instead.
func decodeValue(text string, target reflect.Value) (want string, ok bool) {
	value := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	ok = value.ShortTag() != "!!null"
	switch target.Kind() {
	case reflect.Bool:
		want = "true or false"
	case reflect.Float64:
		want = "a number"
	default:
		want = "a whole number"
		// Programs write 2000.0 and 2e3. Past 2^53 those may have been rounded.
		var number float64
		if value.ShortTag() == "!!float" && value.Decode(&number) == nil && number == math.Trunc(number) && number < 1<<53 && !grouped.MatchString(text) {
			value.Value = strconv.FormatFloat(number, 'f', 0, 64)
		}
		ok = value.ShortTag() == "!!int"
	}
	ok = ok && value.Decode(target.Addr().Interface()) == nil
	switch {
	case octal.MatchString(text):
		return want + " with no 0 in front", false
	case !ok && grouped.MatchString(text):
		return want + " with no mark between its thousands", false
	}
	return want, ok
}
