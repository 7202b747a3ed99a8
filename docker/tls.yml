# Adds TLS to docker/stack.yml, from two Swarm secrets. docs/docker.md says how to make them.
#   docker stack deploy -c docker/stack.yml -c docker/tls.yml tcpkv
version: "3.8"

services:
  server:
    environment:
      TCPKV_TlsCertificate: /run/secrets/tcpkv-certificate
      TCPKV_TlsKey: /run/secrets/tcpkv-key
    secrets:
      - tcpkv-certificate
      - source: tcpkv-key
        uid: "1654"
        mode: 0400

  client:
    secrets: [tcpkv-certificate]

secrets:
  tcpkv-certificate:
    name: ${TLS_SECRETS:-tcpkv}-certificate
    external: true
  tcpkv-key:
    name: ${TLS_SECRETS:-tcpkv}-key
    external: true
