//go:build !linux

package vfs

import (
	"errors"
	"io"
	"os"
)

// lock refuses, because only Linux runs a server.
func lock(*os.File) error { return errors.ErrUnsupported }

func lockOnThisHost(string) (io.Closer, error) { return nil, errors.ErrUnsupported }

// Space implements FS.
func (OS) Space(string) (Space, error) { return Space{}, errors.ErrUnsupported }

func (osFile) WriteOut() error { return nil }

func (osFile) BypassCache() {}

func (osFile) SkipHole(offset int64) int64 { return offset }
