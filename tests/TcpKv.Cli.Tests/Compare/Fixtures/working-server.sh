# Reports to tcpkv compare as an app on the transport does, and uses far more CPU for a request on Kestrel than on TcpKv.
# Its arguments are the port to report and a folder. A client writes a line to FOLDER/PORT.request and reads FOLDER/PORT.reply.
model=${TcpServer__Model:-Kestrel}
pipe=$2/$1
if [ "$model" = Kestrel ]; then cost=9; else cost=1; fi

# The cost is counted in the kernel's ticks of this process's own CPU time, so neither a fast machine nor a busy one changes it.
read_ticks() {
  read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ < /proc/$$/stat
  ticks=$((user + system))
}

mkfifo "$pipe.request" "$pipe.reply"
printf '{"version":1,"pid":%s,"kind":"transport","model":"%s","ports":[{"name":"http","endPoint":"127.0.0.1:%s"}]}\n' \
  $$ "$model" "$1" >> "$TCPKVTOOL_REPORT_FILE"
while read -r _ < "$pipe.request"; do
  read_ticks
  end=$((ticks + cost))
  while [ "$ticks" -lt "$end" ]; do read_ticks; done
  echo > "$pipe.reply"
done
