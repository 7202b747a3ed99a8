# One image with the server, the Kestrel baseline and the tool. From the root of a clone:
#   docker build -f docker/Dockerfile -t tcpkv .
# From a folder that `dotnet publish src/TcpKv.Cli` has filled, with no SDK image and no restore:
#   docker build -f docker/Dockerfile -t tcpkv --target published FOLDER
ARG SDK_IMAGE=mcr.microsoft.com/dotnet/sdk:10.0
ARG RUNTIME_IMAGE=mcr.microsoft.com/dotnet/aspnet:10.0-noble-chiseled

# The runtime image has no shell to make a folder with.
FROM ${RUNTIME_IMAGE} AS empty
WORKDIR /empty

FROM ${RUNTIME_IMAGE} AS runtime
# A volume mounted at /data takes over this owner, so the server can keep its ingest log there.
COPY --from=empty --chown=1654:1654 /empty /data
WORKDIR /data
USER 1654:1654
ENV PATH=/app:$PATH TCPKV_Address=0.0.0.0 TCPKV_AdminPort=9090
EXPOSE 7000
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s --retries=3 CMD ["TcpKv.Server", "--CheckHealth", "true"]
ENTRYPOINT ["TcpKv.Server"]

# Before the SDK's stage, because the legacy builder runs every stage up to its target.
FROM runtime AS published
COPY . /app

FROM ${SDK_IMAGE} AS build
WORKDIR /source
COPY . .
RUN ["dotnet", "publish", "src/TcpKv.Cli", "--configuration", "Release", "--output", "/app"]

FROM runtime
COPY --from=build /app /app
