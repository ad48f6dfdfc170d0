# From the repository's root: docker build -f deploy/Dockerfile -t ramet .
ARG NODE_IMAGE=node:22-trixie-slim
ARG GO_IMAGE=golang:1.26-trixie
ARG DEBIAN_IMAGE=debian:trixie-slim

FROM $NODE_IMAGE AS page
WORKDIR /src
COPY scripts/build-web scripts/
COPY web web
RUN scripts/build-web

FROM $GO_IMAGE AS programs
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
COPY --from=page /src/web/dist/page web/dist/page
RUN GOARCH=amd64 make build

FROM $DEBIAN_IMAGE
COPY scripts/install-deps /tmp/
RUN /tmp/install-deps ca-certificates tini && rm -rf /tmp/install-deps /var/lib/apt/lists/*
COPY --from=programs /src/bin/ramet /src/bin/ramet-guest /usr/bin/
# The home is a folder in the volume, so that the daemon sets its mode.
ENV RAMET_HOME=/var/lib/ramet/home RAMET_CACHE=/var/lib/ramet/cache
VOLUME /var/lib/ramet
EXPOSE 7700
# tini reaps orphans, and passes SIGTERM to the daemon alone.
ENTRYPOINT ["tini", "--", "ramet"]
CMD ["serve", "--listen", ":7700", "--tls", "--log-format", "json"]
