package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// View says how txns and znodes are printed.
type View struct {
	// JSON prints an object on each line.
	JSON bool
	// Data adds the values, which may be secret.
	Data bool
}

// value is a znode's data. Bytes that a JSON string cannot hold go in base64.
type value struct {
	Text   *string `json:"data,omitempty"`
	Binary []byte  `json:"dataBase64,omitempty"`
}

func (v View) value(data []byte) value {
	switch {
	case !v.Data || data == nil:
		return value{}
	case utf8.Valid(data):
		return value{Text: new(string(data))}
	}
	return value{Binary: data}
}

func (v value) suffix() string {
	switch {
	case v.Text != nil:
		return fmt.Sprintf(" %q", *v.Text)
	case v.Binary != nil:
		return fmt.Sprintf(" %q", v.Binary)
	}
	return ""
}

func (v View) print(out io.Writer, row fmt.Stringer) error {
	if v.JSON {
		return json.NewEncoder(out).Encode(row)
	}
	_, err := fmt.Fprintln(out, row)
	return err
}

// LogOptions choose txns.
type LogOptions struct {
	View
	From, To jute.Zxid
	// Under, unless empty, keeps the txns that touch this path or one below it.
	Under string
}

var typeNames = map[jute.Op]string{
	jute.OpCreate: "create", jute.OpCreate2: "create", jute.OpCreateContainer: "createContainer", jute.OpCreateTTL: "createTTL",
	jute.OpDelete: "delete", jute.OpDeleteContainer: "deleteContainer", jute.OpSetData: "setData", jute.OpSetACL: "setACL",
	jute.OpCheck: "check", jute.OpMulti: "multi", jute.OpReconfig: "reconfig", jute.OpError: "error",
	jute.OpCreateSession: "createSession", jute.OpCloseSession: "closeSession",
}

type txnRow struct {
	Zxid    string  `json:"zxid"`
	Time    string  `json:"time"`
	Session string  `json:"session"`
	Type    string  `json:"type"`
	Failed  bool    `json:"failed,omitempty"`
	Ops     []opRow `json:"ops"`
}

type opRow struct {
	Type          string `json:"type"`
	Path          string `json:"path,omitempty"`
	Bytes         int    `json:"bytes,omitempty"`
	Ephemeral     bool   `json:"ephemeral,omitempty"`
	TimeoutMillis int32  `json:"timeoutMillis,omitempty"`
	Error         string `json:"error,omitempty"`
	value
}

func (r txnRow) String() string {
	var ops []string
	for _, op := range r.Ops {
		ops = append(ops, op.String())
	}
	what := strings.Join(ops, "; ")
	if len(r.Ops) != 1 || r.Ops[0].Type != r.Type {
		if r.Failed {
			r.Type = "failed " + r.Type
		}
		what = fmt.Sprintf("%s [%s]", r.Type, what)
	}
	return fmt.Sprintf("%s %s session %s %s", r.Zxid, r.Time, r.Session, what)
}

func (r opRow) String() string {
	text := r.Type
	add := func(present bool, format string, args ...any) {
		if present {
			text += fmt.Sprintf(format, args...)
		}
	}
	add(r.Path != "", " %q", r.Path)
	add(r.Ephemeral, " ephemeral")
	add(r.Bytes > 0, " %d B", r.Bytes)
	add(r.TimeoutMillis > 0, " %d ms", r.TimeoutMillis)
	add(r.Error != "", " %s", r.Error)
	return text + r.suffix()
}

func (v View) txnRow(x *txn.Txn) txnRow {
	row := txnRow{
		Zxid: x.Zxid.String(), Time: FormatTime(time.UnixMilli(x.Time)),
		Session: x.Session.String(), Type: typeNames[x.Type], Failed: x.Failed(), Ops: []opRow{},
	}
	for _, op := range x.Ops {
		shown := opRow{
			Type: typeNames[op.Type], Path: string(op.Path), Bytes: len(op.Data),
			Ephemeral: op.Ephemeral, TimeoutMillis: op.TimeoutMillis, value: v.value(op.Data),
		}
		if op.Type == jute.OpError {
			shown.Error = op.Code.String()
		}
		row.Ops = append(row.Ops, shown)
	}
	return row
}

// Log prints txns, one to a line. It goes on past damage, and returns the first as its error.
func (s *Source) Log(out io.Writer, options LogOptions) error {
	if len(s.Logs) == 0 {
		return errors.New("there is no txn log here; if the server has a dataLogDir, name that")
	}
	below := strings.TrimSuffix(options.Under, "/") + "/"
	touches := func(op txn.Op) bool { return len(op.Path) > 0 && strings.HasPrefix(string(op.Path)+"/", below) }
	var damage error
	err := s.scan(s.LogsAfter(options.From-1), func(e entry) error {
		switch {
		case e.txn == nil:
			damage = cmp.Or(damage, e.damage())
		case e.txn.Zxid > options.To:
			return errStop
		case e.txn.Zxid >= options.From && (options.Under == "" || slices.ContainsFunc(e.txn.Ops, touches)):
			return options.print(out, options.txnRow(e.txn))
		}
		return nil
	})
	if err != nil && !errors.Is(err, errStop) {
		return err
	}
	return damage
}
