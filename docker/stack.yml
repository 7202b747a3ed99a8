# docker stack deploy -c docker/stack.yml tcpkv
# By default: one server, and six clients that hold 16,384 connections each. CLIENTS=0 leaves only the servers.
# docs/docker.md lists the variables.
version: "3.8"

x-open-files: &open-files
  nofile:
    soft: ${OPEN_FILES:-262144}
    hard: ${OPEN_FILES:-262144}

services:
  server:
    image: ${IMAGE:-tcpkv}
    entrypoint: ["${PROGRAM:-TcpKv.Server}"]
    # Each server has a store of its own, so clients shard over these names. A replacement keeps its slot's name.
    hostname: "server-{{.Task.Slot}}"
    environment:
      TCPKV_Model: ${MODEL:-}
      TCPKV_CoTcpPort: "7001"
      TCPKV_DrainTimeoutSeconds: "10"
    # Longer than the drain, so that Docker doesn't kill a server that is still answering.
    stop_grace_period: 20s
    networks: [net]
    cap_drop: [ALL]
    ulimits: *open-files
    sysctls:
      net.core.somaxconn: "4096"
      net.ipv4.tcp_max_syn_backlog: "8192"
    deploy:
      replicas: ${SERVERS:-1}
      # A virtual IP would send a key's reads and writes to different stores.
      endpoint_mode: dnsrr
      resources:
        limits:
          memory: ${SERVER_MEMORY:-2G}
          cpus: "${SERVER_CPUS:-0}"
      restart_policy:
        delay: 1s

  client:
    image: ${IMAGE:-tcpkv}
    entrypoint: [tcpkv]
    command: >-
      hold --Host server-{1..${SERVERS:-1}} --Connections ${CONNECTIONS:-16384}
      --DurationSeconds ${DURATION_SECONDS:-60} --Reconnect true ${HOLD_OPTIONS:-}
    healthcheck:
      disable: true
    networks: [net]
    cap_drop: [ALL]
    ulimits: *open-files
    sysctls:
      # Finding a free source port gets slow once half of the range is taken.
      net.ipv4.ip_local_port_range: 1024 65535
    deploy:
      replicas: ${CLIENTS:-6}
      endpoint_mode: dnsrr
      resources:
        limits:
          memory: ${CLIENT_MEMORY:-1G}
      # A client's exit status is its verdict, which a restart would hide.
      restart_policy:
        condition: none

# No port is published, since nothing here authenticates by default. Applications join this network instead.
networks:
  net:
    driver: overlay
    attachable: true
