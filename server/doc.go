// Package server runs a Rookery server inside a Go program or test. It works on Linux only.
package server
