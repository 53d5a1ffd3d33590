// Package release says which Rookery this is.
package release

import "runtime/debug"

// Number is also the version of the packages that make dist builds.
const Number = "0.3.0"

// Commit returns the start of the commit that the program was built from, or "" if that is not known.
func Commit() string {
	const digits = 12
	info, ok := debug.ReadBuildInfo()
	// In a program that embeds a server, the commit is that program's.
	if !ok || info.Main.Path != "rookery" {
		return ""
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value[:min(digits, len(setting.Value))]
		}
	}
	return ""
}

// Version returns Number, with the commit if that is known. It has only letters, digits,
// dots and dashes, which is all that some parsers of srvr take.
func Version() string {
	if commit := Commit(); commit != "" {
		return Number + "-" + commit
	}
	return Number
}
