package epoll

import (
	"errors"
	"io"
	"reflect"
	"sync"
	"unsafe"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"
)

// netpoll exports Poll and FDOperator but no way to get a Poll, and its
// Connection cannot pause a flooding client. go.mod pins the version; if
// upstream renames this function the build fails at link time.
//
//go:linkname openPoll github.com/cloudwego/netpoll.openPoll
func openPoll() (netpoll.Poll, error)

// poller is a netpoll.Poll and some of its fields, which the interface hides.
type poller struct {
	netpoll.Poll
	fd int
	// dispatch reads the ready sockets and calls their operators. Wait calls whatever handler points to.
	dispatch batchHandler
	handler  *batchHandler
}

type batchHandler func([]unix.EpollEvent) (closed bool)

func newPoller() (*poller, error) {
	poll, err := openPoll()
	if err != nil {
		return nil, err
	}
	fields := reflect.ValueOf(poll).Elem()
	fd, handler := fields.FieldByName("fd"), fields.FieldByName("Handler")
	reset := fields.FieldByName("Reset")
	if !fd.CanInt() || !isBatchHandler(handler) || !reset.IsValid() || reset.Type() != reflect.TypeFor[resetBuffers]() {
		return nil, errors.Join(errors.New("this version of netpoll is not the one that go.mod pins"), poll.Close(), poll.Wait())
	}
	p := &poller{Poll: poll, fd: int(fd.Int()), handler: (*batchHandler)(handler.Addr().UnsafePointer())}
	p.dispatch = *p.handler
	fixBatchSize((*resetBuffers)(reset.Addr().UnsafePointer()))
	return p, nil
}

type resetBuffers = func(events, vectors int)

// fixBatchSize stops netpoll from doubling its batch whenever one is full. A storm would
// leave it with batches of thousands of sockets, and more than a kilobyte of vectors for each.
func fixBatchSize(reset *resetBuffers) {
	(*reset)(eventsPerBatch, 1)
	*reset = func(int, int) {}
}

// isBatchHandler allows for netpoll's own name for the kernel's event.
func isBatchHandler(field reflect.Value) bool {
	if field.Kind() != reflect.Func {
		return false
	}
	t := field.Type()
	return t.NumIn() == 1 && t.In(0).Kind() == reflect.Slice && t.In(0).Elem().Size() == unsafe.Sizeof(unix.EpollEvent{}) &&
		t.NumOut() == 1 && t.Out(0).Kind() == reflect.Bool
}

// intercept makes Wait give each batch to handler. Call it before Wait.
func (p *poller) intercept(handler batchHandler) { *p.handler = handler }

// netpoll prints a line for every peer that resets its connection. Handlers hear of each close anyway.
var silenceNetpoll = sync.OnceValue(func() error {
	return netpoll.Configure(netpoll.Config{LoggerOutput: io.Discard})
})
