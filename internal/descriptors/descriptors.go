// Package descriptors shares out the process's file descriptors, so that no port can take those that storage needs.
package descriptors

// ForStrangers returns how many connections one port other than the client ports may hold for
// callers that have proved nothing. Those of all ports together fit in what is kept from clients.
func ForStrangers(most int) int {
	const share, least = 64, 8
	return min(max(Limit()/share, least), most)
}
