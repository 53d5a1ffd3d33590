package tree

import (
	"bytes"
	"unicode/utf8"
)

var rootPath = []byte("/")

// storedPath gives the root the name that snapshots and digests use.
func storedPath(path []byte) []byte {
	if len(path) == 1 && path[0] == '/' {
		return path[:0]
	}
	return path
}

// Parent returns the text before the last slash, and "/" for a top-level path.
func Parent(path []byte) []byte {
	if slash := bytes.LastIndexByte(path, '/'); slash > 0 {
		return path[:slash]
	}
	return rootPath
}

// HasParent reports whether path can be split into a parent and a name. As in Java, create and delete check no more
// than this before they look for the parent.
func HasParent(path []byte) bool {
	return bytes.IndexByte(path, '/') >= 0 && bytes.IndexByte(path, 0) < 0
}

// IsBuiltIn reports whether path names a node that cannot be deleted.
func IsBuiltIn(path []byte) bool {
	switch string(path) {
	case "/", systemPath, quotaPath, ConfigPath:
		return true
	}
	return false
}

// ValidPath reports whether path has the syntax of a znode's name.
func ValidPath(path []byte) bool {
	if len(path) == 0 || path[0] != '/' {
		return false
	}
	segment := 1
	for i := 1; i < len(path); i++ {
		switch c := path[i]; {
		case c == '/':
			if !validSegment(path[segment:i]) {
				return false
			}
			segment = i + 1
		case c >= ' ' && c <= '~':
		default:
			// Java works in UTF-16, so its ban on surrogates bans all above U+FFFF.
			// Broken UTF-8 decodes to U+FFFD, there as here.
			r, size := utf8.DecodeRune(path[i:])
			if r < 0x20 || (r >= 0x7f && r <= 0x9f) || (r >= 0xd800 && r <= 0xf8ff) || r >= 0xfff0 {
				return false
			}
			i += size - 1
		}
	}
	return len(path) == 1 || validSegment(path[segment:])
}

func validSegment(name []byte) bool {
	return len(name) > 0 && string(name) != "." && string(name) != ".."
}

func hasPrefix(path []byte, prefix string) bool {
	return len(path) >= len(prefix) && string(path[:len(prefix)]) == prefix
}
