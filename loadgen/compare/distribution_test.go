package compare

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestADistributionsFolderGivesAClasspath(t *testing.T) {
	for _, tt := range []struct{ name, files, want string }{
		{"3.5 and later", "lib/zookeeper-3.9.3.jar lib/zookeeper-jute-3.9.3.jar conf/logback.xml", "lib/*"},
		{"3.4", "zookeeper-3.4.14.jar lib/log4j-1.2.17.jar", "* lib/*"},
		{"Kafka", "libs/zookeeper-3.8.4.jar", "libs/*"},
		{"a folder of classes", "org/apache/zookeeper/ZooKeeper.class", "."},
		{"a source release", "pom.xml lib/zookeeper-jute-3.9.3.jar", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), "zoo [keeper]")
			for file := range strings.FieldsSeq(tt.files) {
				path := filepath.Join(home, file)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
					t.Fatal(err)
				}
			}
			var want []string
			for entry := range strings.FieldsSeq(tt.want) {
				want = append(want, filepath.Join(home, entry))
			}
			if got, err := resolveClasspath(home); !slices.Equal(filepath.SplitList(got), want) || (err == nil) != (want != nil) {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}
