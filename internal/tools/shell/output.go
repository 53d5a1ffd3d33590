package shell

import (
	"fmt"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"rookery/client"
)

type fields map[string]any

// output is a result in both forms. The text is zkCli's, for scripts that parse it.
type output struct {
	text   string
	fields fields
	// repeated says that another command has printed the result.
	repeated bool
}

func line(format string, args ...any) output {
	return output{text: fmt.Sprintf(format+"\n", args...)}
}

func lines(list []string) (out output) {
	if len(list) > 0 {
		out.text = strings.Join(list, "\n") + "\n"
	}
	return out
}

func bracketed(list []string) output { return line("[%s]", strings.Join(list, ", ")) }

func (o output) with(key string, value any) output {
	all := fields{key: value}
	maps.Copy(all, o.fields)
	return output{text: o.text, fields: all}
}

// withData uses base64 for bytes that a JSON string cannot hold.
func (o output) withData(data []byte) output {
	switch {
	case data == nil:
		return o.with("data", nil)
	case utf8.Valid(data):
		return o.with("data", string(data))
	}
	return o.with("dataBase64", data)
}

// withStat always adds the Stat to the JSON, and to the text if shown. Ids are
// strings there, since many readers of JSON round large numbers.
func (o output) withStat(s client.Stat, shown bool) output {
	if shown {
		date := func(millis int64) string { return time.UnixMilli(millis).Format("Mon Jan 02 15:04:05 MST 2006") }
		o.text += fmt.Sprintf("cZxid = %v\nctime = %s\nmZxid = %v\nmtime = %s\npZxid = %v\n"+
			"cversion = %d\ndataVersion = %d\naclVersion = %d\nephemeralOwner = %v\ndataLength = %d\nnumChildren = %d\n",
			s.Czxid, date(s.Ctime), s.Mzxid, date(s.Mtime), s.Pzxid,
			s.Cversion, s.Version, s.Aversion, s.EphemeralOwner, s.DataLength, s.NumChildren)
	}
	return o.with("stat", fields{
		"czxid": s.Czxid.String(), "mzxid": s.Mzxid.String(), "pzxid": s.Pzxid.String(), "ctime": s.Ctime, "mtime": s.Mtime,
		"version": s.Version, "cversion": s.Cversion, "aversion": s.Aversion,
		"ephemeralOwner": s.EphemeralOwner.String(), "dataLength": s.DataLength, "numChildren": s.NumChildren,
	})
}
