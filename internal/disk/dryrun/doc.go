// Package dryrun is a file system on which a server can start without changing anything. It reads
// the real files, keeps every change in memory, and fails where the real change would lack permission.
//
// It works beside a running server. It takes no lock, and shows each file and directory as it was when
// first looked at, which for a log that is being written is what a kill at that moment would have left.
package dryrun
