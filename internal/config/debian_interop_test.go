//go:build interop

package config

import "testing"

func TestDebiansOwnSettingsPass(t *testing.T) {
	got, err := Read("/etc/zookeeper/conf/zoo.cfg", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got.Warnings, nil)
}
