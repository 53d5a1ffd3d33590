package subtree

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	header  = `{"rookeryExport":1}` + "\n"
	endMark = `{"end":true}` + "\n"
	sample  = header +
		`{"path":"/a","sequence":7,"acl":["world:anyone:r","ip:::1:cdrwa","digest:bob:aGFzaA==:"],"data":"é\n"}` + "\n" +
		`{"path":"/a/b","type":"ttl","ttlMillis":5,"acl":["world:anyone:cdrwa"],"dataBase64":"/w=="}` + "\n" +
		`{"path":"/a/empty","acl":["world:anyone:cdrwa"],"data":""}` + "\n" +
		`{"path":"/a/null","acl":["world:anyone:cdrwa"]}` + "\n" + endMark
)

func read(t *testing.T, text, newRoot string) *File {
	t.Helper()
	f, err := Read(strings.NewReader(text), newRoot)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAFileIsWrittenAsItWasRead(t *testing.T) {
	var written strings.Builder
	_, err := Write(&written, func(visit func(*Znode) error) error {
		for _, z := range read(t, sample, "").znodes {
			if err := visit(&z); err != nil {
				return err
			}
		}
		return nil
	})
	if written.String() != sample || err != nil {
		t.Errorf("got %v and\n%s", err, &written)
	}
}

func TestAFileMayBeSavedByAnyEditor(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{"\ufeff" + strings.ReplaceAll(sample, "}\n", "} \r\n\r\n "), strings.TrimSpace(sample), utf16} {
		if got := read(t, text, ""); !reflect.DeepEqual(got, read(t, sample, "")) {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestNoStartOfAFileIsTakenForAllOfIt(t *testing.T) {
	for size := range len(sample) - 1 {
		if _, err := Read(strings.NewReader(sample[:size]), ""); err == nil {
			t.Errorf("%q was accepted", sample[:size])
		}
	}
}

func TestASubtreeCanBeMoved(t *testing.T) {
	fromTop := strings.NewReplacer(`"/a"`, `"/"`, `"/a/`, `"/`).Replace(sample)
	if !reflect.DeepEqual(read(t, sample, "/"), read(t, fromTop, "")) || !reflect.DeepEqual(read(t, fromTop, "/a"), read(t, sample, "")) {
		t.Error("a move to or from / changes more than the paths")
	}
}

func TestABadLineIsNamed(t *testing.T) {
	const acl = `"acl":["world:anyone:r"]`
	for text, want := range map[string]string{
		`{"path":"/a/b/c",` + acl + `}`:                             "parent of /a/b/c",
		`{"path":"/other",` + acl + `}`:                             "parent of /other",
		`{"path":"/a",` + acl + `}`:                                 "twice",
		`{"path":"/a/\u001b",` + acl + `}`:                          "not a znode's path",
		`{"path":"/a/b"}`:                                           `no "acl"`,
		`{"path":"/a/b","acl":["world:anyone"]}`:                    "SCHEME:ID:PERMS",
		`{"path":"/a/b","date":"x",` + acl + `}`:                    "unknown field",
		`{"path":"/a/b","type":"ttl",` + acl + `}`:                  "ttlMillis",
		`{"path":"/a/b","type":"box",` + acl + `}`:                  "unknown",
		`{"path":"/a/b","data":"","dataBase64":"AA==",` + acl + `}`: "both",
		`{"path":"/a/b","data":"` + "\xe9" + `",` + acl + `}`:       "not UTF-8",
		`{"path":"/a/b",` + acl + `}{"path":"/a/c"}`:                "text after",
	} {
		_, err := Read(strings.NewReader(header+`{"path":"/a",`+acl+"}\n"+text+"\n"+endMark), "")
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
