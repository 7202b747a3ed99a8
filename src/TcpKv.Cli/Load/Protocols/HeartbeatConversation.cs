using System.Buffers;
using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>
/// Heartbeats of random devices, each answered with 204. Without keep-alive a heartbeat lasts until the server closes,
/// which leaves TIME_WAIT on the server's side, so that the client's ports don't run out.
/// </summary>
internal sealed class HeartbeatConversation(KeySpace keys, bool keepAlive) : Conversation
{
    private const int MaxHeadBytes = 8192;
    private const int DeviceIdBytes = 16;

    private readonly Queue<long> _dueAt = new();
    private bool _awaitsClose;
    private bool _wasRefused;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _dueAt.Select(dueAt => (dueAt, 1));

    private static ReadOnlySpan<byte> EndOfHead => "\r\n\r\n"u8;

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            ReadOnlySpan<byte> key = keys.Key(keys.NextRequest().Key);
            output.Write("PUT / HTTP/1.1\r\nHost: localhost\r\nDevice-Id: load-"u8);
            output.Write(key[Math.Max(0, key.Length - (DeviceIdBytes - "load-".Length))..]);
            output.Write(keepAlive ? EndOfHead : "\r\nConnection: close\r\n\r\n"u8);
            _dueAt.Enqueue(dueAt);
        }

        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        int used = 0;
        while (used < input.Length && !_wasRefused)
        {
            if (InFlight == 0 || _awaitsClose)
                throw Unrequested();

            ReadOnlySpan<byte> rest = input[used..];
            int headBytes = rest.IndexOf(EndOfHead);
            if (rest.CommonPrefixLength("HTTP/1."u8) < Math.Min(rest.Length, "HTTP/1.".Length) || (headBytes < 0 && rest.Length > MaxHeadBytes))
                throw new ReplyException($"{Quote(rest)} is not an HTTP reply");
            if (headBytes < 0)
                return used;

            Check(rest[..(headBytes + "\r\n".Length)], now, tally);
            used += headBytes + EndOfHead.Length;
        }

        // The body of a refusal runs until the close.
        return input.Length;
    }

    public override bool TryFinish(long now, Tally tally)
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

    private static bool SaysClose(ReadOnlySpan<byte> head)
    {
        ReadOnlySpan<byte> header = "Connection: close"u8;
        foreach (Range line in head.Split("\r\n"u8))
        {
            if (Ascii.EqualsIgnoreCase(head[line], header))
                return true;
        }

        return false;
    }

    private void Check(ReadOnlySpan<byte> head, long now, Tally tally)
    {
        ReadOnlySpan<byte> statusLine = head[..head.IndexOf("\r\n"u8)];
        ReadOnlySpan<byte> status = statusLine[(statusLine.IndexOf((byte)' ') + 1)..];
        if (!status.StartsWith("204"u8))
        {
            ErrorKind kind = status is [(byte)'4' or (byte)'5', ..] ? ErrorKind.Refused : ErrorKind.WrongReply;
            string message = $"The server said {Quote(statusLine)}";
            if (keepAlive || kind == ErrorKind.WrongReply)
                throw new ReplyException(message, kind);
            tally.Fail(kind, message);
            _awaitsClose = _wasRefused = true;
        }
        else if (!keepAlive)
        {
            _awaitsClose = true;
        }
        else if (SaysClose(head))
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
