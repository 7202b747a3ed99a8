using System.Buffers;
using System.Buffers.Text;
using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>GETs of one URL in HTTP/1.1. Each reply must have a 2xx status, and a body that ends as it says.</summary>
internal sealed class HttpConversation(Uri url) : Conversation
{
    private const int MaxHeadBytes = 64 * 1024;

    private readonly byte[] _request = Encoding.ASCII.GetBytes($"GET {url.PathAndQuery} HTTP/1.1\r\nHost: {HostOf(url)}\r\nUser-Agent: tcpkv\r\n\r\n");
    private readonly Queue<long> _dueAt = new();
    private Part _part;
    private long _bytesLeft;
    private bool _closes;

    private enum Part
    {
        Head,
        Body,
        ChunkSize,
        Chunk,
        Trailer,

        /// <summary>The reply ends when the server closes.</summary>
        UntilClose,
    }

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _dueAt.Select(dueAt => (dueAt, 1));

    private static ReadOnlySpan<byte> EndOfLine => "\r\n"u8;

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            output.Write(_request);
            _dueAt.Enqueue(dueAt);
        }
        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        int used = 0;
        while (used < input.Length)
        {
            if (InFlight == 0)
                throw Unrequested();

            int taken = Read(input[used..], out bool hasEnded);
            if (taken == 0)
                return input.Length - used <= MaxHeadBytes ? used : throw new ReplyException($"{Quote(input[used..])} is not an HTTP reply");

            used += taken;
            if (hasEnded && _closes)
                _part = Part.UntilClose;
            else if (hasEnded)
                Finish(now, tally);
        }
        return used;
    }

    public override bool TryFinish(long now, Tally tally)
    {
        if (_part != Part.UntilClose || InFlight != 1)
            return false;

        Finish(now, tally);
        return true;
    }

    private static string HostOf(Uri url) => (url.HostNameType == UriHostNameType.IPv6 ? url.Host : url.IdnHost) + (url.IsDefaultPort ? "" : $":{url.Port}");

    private static long Number(ReadOnlySpan<byte> text, char format) =>
        Utf8Parser.TryParse(text, out long number, out _, format) && number is >= 0 and < long.MaxValue / 2
            ? number
            : throw new ReplyException($"{Quote(text)} is not a length");

    private void Finish(long now, Tally tally)
    {
        tally.Answer(_dueAt.Dequeue(), now);
        Retire();
        _part = Part.Head;
    }

    /// <summary>Gives the bytes used, or 0 if a line is unfinished.</summary>
    private int Read(ReadOnlySpan<byte> input, out bool hasEnded)
    {
        hasEnded = false;
        if (_part == Part.Head)
            return ReadHead(input, out hasEnded);
        if (_part == Part.UntilClose)
            return input.Length;

        if (_part is Part.Body or Part.Chunk)
        {
            int count = (int)Math.Min(_bytesLeft, input.Length);
            _bytesLeft -= count;
            hasEnded = _bytesLeft == 0 && _part == Part.Body;
            if (_bytesLeft == 0 && _part == Part.Chunk)
                _part = Part.ChunkSize;
            return count;
        }

        int end = input.IndexOf(EndOfLine);
        if (end < 0)
            return 0;

        hasEnded = _part == Part.Trailer && end == 0;
        if (_part == Part.ChunkSize)
        {
            long size = Number(input[..end], 'x');
            _bytesLeft = size + EndOfLine.Length;
            _part = size == 0 ? Part.Trailer : Part.Chunk;
        }
        return end + EndOfLine.Length;
    }

    private int ReadHead(ReadOnlySpan<byte> input, out bool hasEnded)
    {
        hasEnded = false;
        if (input.CommonPrefixLength("HTTP/1."u8) < Math.Min(input.Length, "HTTP/1.".Length))
            throw new ReplyException($"{Quote(input)} is not an HTTP reply");

        int end = input.IndexOf("\r\n\r\n"u8);
        if (end < 0)
            return 0;

        ReadOnlySpan<byte> statusLine = input[..input.IndexOf(EndOfLine)];
        ReadOnlySpan<byte> status = statusLine[(statusLine.IndexOf((byte)' ') + 1)..];
        if (!status.StartsWith((byte)'2'))
            throw new ReplyException($"The server said {Quote(statusLine)}", ErrorKind.Refused);

        _closes = statusLine.StartsWith("HTTP/1.0"u8);
        _part = Part.UntilClose;
        ReadOnlySpan<byte> head = input[..end];
        foreach (Range line in head.Split(EndOfLine))
            ReadHeader(head[line]);
        hasEnded = status.StartsWith("204"u8) || (_part == Part.Body && _bytesLeft == 0);
        return end + (2 * EndOfLine.Length);
    }

    private void ReadHeader(ReadOnlySpan<byte> line)
    {
        int colon = line.IndexOf((byte)':');
        ReadOnlySpan<byte> name = line[..Math.Max(colon, 0)];
        ReadOnlySpan<byte> value = line[(colon + 1)..].Trim((byte)' ');
        if (Ascii.EqualsIgnoreCase(name, "Connection"u8))
        {
            _closes = Ascii.EqualsIgnoreCase(value, "close"u8);
        }
        else if (Ascii.EqualsIgnoreCase(name, "Transfer-Encoding"u8))
        {
            _part = Part.ChunkSize;
        }
        else if (Ascii.EqualsIgnoreCase(name, "Content-Length"u8) && _part != Part.ChunkSize)
        {
            _part = Part.Body;
            _bytesLeft = Number(value, 'D');
        }
    }
}
