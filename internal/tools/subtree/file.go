package subtree

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rookery/internal/model/tree"
)

// A file has a JSON object on each line: a header, the znodes with parents first, and an end mark. It holds no zxid,
// time or version, so two exports of equal subtrees are equal, and diff shows one line for each znode that differs.
const (
	fileFormat = 1
	// maxLineBytes is enough for a value of 64 MiB in which every byte needs an escape.
	maxLineBytes = 400 << 20
)

// line is any line of a file.
type line struct {
	Format int `json:"rookeryExport,omitempty"`

	Path      string `json:"path,omitempty"`
	Type      Type   `json:"type,omitempty"`
	TTLMillis int64  `json:"ttlMillis,omitempty"`
	// Sequence is left out if it is just the number of children.
	Sequence int64    `json:"sequence,omitempty"`
	ACL      []string `json:"acl,omitempty"`
	Text     *string  `json:"data,omitempty"`
	Binary   []byte   `json:"dataBase64,omitempty"`

	End bool `json:"end,omitempty"`
}

// Walk visits the znodes of a subtree: each parent, and then its children's subtrees in the order of their names.
// A Znode is valid during the visit.
type Walk func(visit func(*Znode) error) error

// Write exports a subtree, and returns the number of its znodes. After an error the output lacks its end mark.
func Write(to io.Writer, walk Walk) (znodes int, err error) {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	err = walk(func(z *Znode) error {
		if znodes == 0 {
			if err := encoder.Encode(line{Format: fileFormat}); err != nil {
				return err
			}
		}
		znodes++
		l := line{Path: z.Path, Type: z.Type, TTLMillis: z.TTL.Milliseconds(), ACL: formatACL(z.ACL)}
		if !utf8.ValidString(z.Path + strings.Join(l.ACL, ",")) {
			return fmt.Errorf("%q cannot be exported: its path or its ACL is not UTF-8", z.Path)
		}
		if z.Sequence > int64(z.Children) {
			l.Sequence = z.Sequence
		}
		if !utf8.Valid(z.Data) {
			l.Binary = z.Data
		} else if z.Data != nil {
			l.Text = new(string(z.Data))
		}
		return encoder.Encode(l)
	})
	if err != nil {
		return znodes, err
	}
	return znodes, encoder.Encode(line{End: true})
}

// File is a whole export, in memory.
type File struct {
	// znodes begins with the root, and has each parent before its children.
	znodes []Znode
	index  map[string]int
}

// Root returns the path of the subtree.
func (f *File) Root() string { return f.znodes[0].Path }

// Read checks a whole file. Unless newRoot is empty, it moves the subtree there.
func Read(from io.Reader, newRoot string) (*File, error) {
	lines := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	f := &File{index: map[string]int{}}
	var begun, ended bool
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		l, err := parseLine(lines.Bytes())
		switch {
		case !begun && l.Format > fileFormat:
			err = fmt.Errorf("the file has format %d, and needs a later release of Rookery", l.Format)
		case !begun && l.Format != fileFormat:
			err = errors.New("this is not the start of an export; 'rookery export --from' makes one from a backup")
		case err != nil:
		case !begun:
			begun = true
		case ended:
			err = errors.New("it comes after the end mark; a file holds one export")
		case l.End:
			ended = true
		default:
			err = f.add(&l)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case len(f.znodes) == 0:
		return nil, errors.New("it holds no znode")
	case !ended:
		return nil, errors.New(`it is cut short: its last line is not {"end":true}`)
	}
	return f, f.moveTo(newRoot)
}

func parseLine(text []byte) (l line, err error) {
	if !utf8.Valid(text) { // The decoder would put other characters in their place.
		return l, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&l)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return l, errors.New("it is cut short")
	}
	if err == nil && len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return l, errors.New("it has text after its JSON object")
	}
	return l, err
}

func (f *File) add(l *line) (err error) {
	z := Znode{Path: l.Path, Type: l.Type, TTL: time.Duration(l.TTLMillis) * time.Millisecond, Sequence: l.Sequence, Data: l.Binary}
	if l.Text != nil {
		z.Data = []byte(*l.Text)
	}
	_, repeated := f.index[z.Path]
	parent, hasParent := f.index[path.Dir(z.Path)]
	switch {
	case !tree.ValidPath([]byte(z.Path)):
		return fmt.Errorf("%q is not a znode's path", z.Path)
	case repeated:
		return fmt.Errorf("%s is there twice", z.Path)
	case len(f.znodes) > 0 && !hasParent:
		return fmt.Errorf("the parent of %s is not on an earlier line", z.Path)
	case hasParent && f.znodes[parent].Type == Ephemeral:
		return fmt.Errorf("the parent of %s is ephemeral, and can have no children", z.Path)
	case !slices.Contains([]Type{Persistent, Ephemeral, Container, TTL}, z.Type):
		return fmt.Errorf("the type %q is unknown; use ephemeral, container or ttl, or leave it out", z.Type)
	case (z.Type == TTL) != (l.TTLMillis != 0) || l.TTLMillis < 0 || l.TTLMillis > tree.MaxTTLMillis:
		return fmt.Errorf(`the type ttl, and no other, needs a "ttlMillis" from 1 to %d`, int64(tree.MaxTTLMillis))
	case l.Text != nil && l.Binary != nil:
		return errors.New(`it has both "data" and "dataBase64"`)
	case z.Sequence < 0:
		return errors.New(`its "sequence" is negative`)
	}
	z.ACL, err = parseACL(l.ACL)
	if err != nil {
		return err
	}
	if hasParent {
		above := &f.znodes[parent]
		above.Children++
		above.Sequence = max(above.Sequence, int64(above.Children))
		if slices.Equal(z.ACL, above.ACL) {
			z.ACL = above.ACL // Most znodes have their parent's, and can share its memory.
		}
	}
	f.index[z.Path], f.znodes = len(f.znodes), append(f.znodes, z)
	return nil
}

func (f *File) moveTo(newRoot string) error {
	if newRoot == "" {
		return nil
	}
	if !tree.ValidPath([]byte(newRoot)) {
		return fmt.Errorf("%q is not a znode's path", newRoot)
	}
	oldRoot := f.Root()
	clear(f.index)
	for i := range f.znodes {
		z := &f.znodes[i]
		z.Path = path.Join(newRoot, strings.TrimPrefix(z.Path, oldRoot))
		f.index[z.Path] = i
	}
	return nil
}
