//go:build !linux

package vfs

import (
	"errors"
	"os"
)

// lock refuses, because only Linux runs a server.
func lock(*os.File) error { return errors.ErrUnsupported }

func (osFile) WriteOut() error { return nil }

func (osFile) BypassCache() {}

func (osFile) SkipHole(offset int64) int64 { return offset }
