# From the root of the checkout:
#   docker build -f deploy/docker/Dockerfile -t rookery .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -pgo=cmd/rookery/serve.pgo -ldflags='-s -w' -o /out/rookery ./cmd/rookery
RUN deploy/notices.sh >/out/NOTICES

FROM debian:bookworm-slim
# The user id and the paths are the official ZooKeeper image's, so its volumes fit.
RUN useradd --uid 1000 --user-group zookeeper && install -d -o zookeeper -g zookeeper /conf /data /datalog
COPY --from=build /out/rookery /usr/local/bin/
COPY --from=build /out/NOTICES /usr/share/doc/rookery/
COPY deploy/docker/entrypoint.sh deploy/docker/healthcheck.sh /usr/local/bin/
USER 1000:1000
VOLUME ["/data", "/datalog"]
EXPOSE 2181 2888 3888 8080
# It asks for no quorum: Swarm lets members find each other only once they are healthy. The port opens once the data is loaded.
HEALTHCHECK --interval=10s --start-period=10m CMD ["healthcheck.sh", "--alive"]
ENTRYPOINT ["entrypoint.sh"]
