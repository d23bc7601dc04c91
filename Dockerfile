FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X seawall/internal/tool/cli.version=$VERSION" -o /image/seawall . \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image /
USER 65532:65532
# Loopback cannot be reached from outside a container. Protected mode and the admin token still guard both ports.
ENV SEAWALL_LISTEN=0.0.0.0:6380 SEAWALL_ADMIN=0.0.0.0:9380
# The waiting room is off until SEAWALL_CLUSTER_LISTEN=0.0.0.0:6381 is set.
EXPOSE 6380 6381 6382 9380
ENTRYPOINT ["/seawall"]
