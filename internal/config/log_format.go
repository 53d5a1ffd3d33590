package config

import (
	"os"
	"strings"
)

const logFormatKey = "rookery.logFormat"

func logFormat(r *reader, s setting) error {
	var format string
	err := oneOf(func(*reader) *string { return &format }, "text", "json")(r, s)
	r.JSONLog = format == "json"
	return err
}

// WantsJSONLog reads rookery.logFormat alone, so that the log can begin before Read, and can say why Read has failed.
func WantsJSONLog(file string, getenv func(string) string) bool {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		file = "" // A pipe can be read only once.
	}
	r := newReader(file)
	_ = r.gather(nil, getenv) // Read reports it.
	return strings.EqualFold(r.settings[logFormatKey].value, "json")
}
