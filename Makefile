.PHONY: build test

build:
	CGO_ENABLED=0 go build -trimpath -o bin/rookery ./cmd/rookery

test:
	go test ./...
