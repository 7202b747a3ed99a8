using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>
/// Heartbeats of random devices, each answered with 204. Without keep-alive a heartbeat lasts until the server closes,
/// which leaves TIME_WAIT on the server's side, so that the client's ports don't run out.
/// </summary>
internal sealed class HeartbeatConversation(KeySpace keys, bool keepAlive) : Conversation
{
    private const int DeviceIdBytes = 16;

    private readonly Queue<long> _dueAt = new();

    // Only heads are read: a 204 has no body, and any other reply ends the connection.
    private readonly HttpReplyReader _reader = new();
    private bool _awaitsClose;
    private bool _wasRefused;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _dueAt.Select(dueAt => (dueAt, 1));

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            ReadOnlySpan<byte> key = keys.Key(keys.NextRequest().Key);
            output.Write("PUT / HTTP/1.1\r\nHost: localhost\r\nDevice-Id: load-"u8);
            output.Write(key[Math.Max(0, key.Length - (DeviceIdBytes - "load-".Length))..]);
            output.Write(keepAlive ? "\r\n\r\n"u8 : "\r\nConnection: close\r\n\r\n"u8);
            _dueAt.Enqueue(dueAt);
        }

        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        for (ReadOnlySpan<byte> rest = input; !rest.IsEmpty && !_wasRefused;)
        {
            if (InFlight == 0 || _awaitsClose)
                throw Unrequested();
            if (!_reader.TryRead(ref rest, answersHead: true))
                return input.Length - rest.Length;
            Check(now, tally);
        }

        // The body of a refusal runs until the close.
        return input.Length;
    }

    public override bool TryCompleteReplyAtClose(long now, Tally tally)
    {
        if (!_awaitsClose)
            return false;

        long dueAt = _dueAt.Dequeue();
        if (!_wasRefused)
            tally.Answer(dueAt, now);
        Retire();
        _awaitsClose = _wasRefused = false;
        return true;
    }

    private void Check(long now, Tally tally)
    {
        if (_reader.Status != 204)
        {
            ErrorKind kind = _reader.Status >= 400 ? ErrorKind.Refused : ErrorKind.WrongReply;
            if (keepAlive || kind == ErrorKind.WrongReply)
                throw new ReplyException(_reader.StatusText, kind);
            tally.Fail(kind, _reader.StatusText);
            _awaitsClose = _wasRefused = true;
        }
        else if (!keepAlive)
        {
            _awaitsClose = true;
        }
        else if (_reader.IsLast)
        {
            throw new ReplyException("The server closes after each reply. Start it with --HeartbeatKeepAlive true", ErrorKind.Refused);
        }
        else
        {
            tally.Answer(_dueAt.Dequeue(), now);
            Retire();
        }
    }
}
