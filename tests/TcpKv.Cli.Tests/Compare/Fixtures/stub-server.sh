# Reports to tcpkv compare as an app on the transport does, and serves nothing. It stands in where only the handling of processes
# is tested, since every start of a .NET program costs a second of CPU. Its argument is the port to report.
printf '{"version":1,"pid":%s,"kind":"transport","model":"%s","ports":[{"name":"http","endPoint":"127.0.0.1:%s"}]}\n' \
  $$ "${TcpServer__Model:-Kestrel}" "$1" >> "$TCPKVTOOL_REPORT_FILE"
exec sleep 120
