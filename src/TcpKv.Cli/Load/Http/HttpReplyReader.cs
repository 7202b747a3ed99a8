using System.Buffers.Text;
using System.Text;
using Microsoft.AspNetCore.WebUtilities;

namespace TcpKv.Cli.Load;

/// <summary>Finds where each HTTP/1.x reply on a connection ends, by RFC 9112. It keeps no body.</summary>
internal sealed class HttpReplyReader
{
    /// <summary>The most that a reply's head, a chunk's size line or a trailer may take.</summary>
    private const int MaxHeadBytes = 64 * 1024;

    private Part _part;
    private long _bytesLeft;

    private enum Part
    {
        Head,
        Body,
        BodyUntilClose,
        ChunkSize,
        Chunk,
        ChunkEnd,
        Trailer,
    }

    /// <summary>Whether any byte of the next reply has come.</summary>
    public bool HasBegun { get; private set; }

    public bool EndsAtClose => _part == Part.BodyUntilClose;

    /// <summary>Whether the server takes no further request after the latest reply.</summary>
    public bool IsLast { get; private set; }

    /// <summary>The status code of the latest reply.</summary>
    public int Status { get; private set; }

    /// <summary>The status with its standard reason phrase, since the server's own phrase may repeat a header or the body.</summary>
    public string StatusText => $"The server said {Status} {ReasonPhrases.GetReasonPhrase(Status)}".TrimEnd();

    /// <summary>Null unless the status tells of an error. Only a conditional request gets a 304, and that is what it asked for.</summary>
    public string? Refusal => Status is < 300 or 304 ? null : StatusText;

    private static ReadOnlySpan<byte> Blanks => " \t\r\n"u8;

    /// <summary>Some servers end a body with a line end that its length doesn't count. Browsers allow that.</summary>
    public static ReadOnlySpan<byte> SkipEmptyLines(ReadOnlySpan<byte> input) => input.TrimStart("\r\n"u8);

    /// <summary>Takes what belongs to the current reply off the input, and gives whether that was its end.</summary>
    /// <param name="input">The bytes that have come and not been taken.</param>
    /// <param name="answersHead">Whether the request is a HEAD, whose reply has no body whatever its fields say.</param>
    /// <exception cref="ReplyException">The bytes are no reply.</exception>
    public bool TryRead(ref ReadOnlySpan<byte> input, bool answersHead)
    {
        while (true)
        {
            if (_part == Part.Head)
                input = SkipEmptyLines(input);
            if (input.IsEmpty)
                return false;

            int before = input.Length;
            HasBegun = true;
            if (ReadPart(ref input, answersHead))
            {
                Reset();
                return true;
            }
            if (input.Length == before)
                return before <= MaxHeadBytes ? false : throw new ReplyException($"A reply has a head or a line of over {MaxHeadBytes / 1024} KiB");
        }
    }

    public void Reset() => (_part, HasBegun) = (Part.Head, false);

    /// <summary>A bare line feed ends a line too.</summary>
    private static bool TryTakeLine(ref ReadOnlySpan<byte> input, out ReadOnlySpan<byte> line)
    {
        int end = input.IndexOf((byte)'\n');
        line = input[..Math.Max(end, 0)].TrimEnd((byte)'\r');
        input = input[(end + 1)..];
        return end >= 0;
    }

    /// <summary>Takes a field with any lines that it is folded onto. Gives false at the empty line.</summary>
    private static bool TryTakeField(ref ReadOnlySpan<byte> fields, out ReadOnlySpan<byte> name, out ReadOnlySpan<byte> value)
    {
        ReadOnlySpan<byte> whole = fields;
        TryTakeLine(ref fields, out ReadOnlySpan<byte> line);
        while (!line.IsEmpty && fields is [(byte)' ' or (byte)'\t', ..])
            TryTakeLine(ref fields, out _);

        int colon = line.IndexOf((byte)':');
        name = line[..Math.Max(colon, 0)].TrimEnd(Blanks);
        value = whole[(colon + 1)..^fields.Length];
        return !line.IsEmpty;
    }

    private static long ParseLength(ReadOnlySpan<byte> text, char format) =>
        Utf8Parser.TryParse(text, out ulong number, out int used, format) && used == text.Length && number <= long.MaxValue
            ? (long)number
            : throw new ReplyException($"A reply has a {(format == 'x' ? "chunk size" : "Content-Length")} that is no length");

    private bool ReadPart(ref ReadOnlySpan<byte> input, bool answersHead)
    {
        switch (_part)
        {
            case Part.Head:
                return ReadHead(ref input, answersHead);
            case Part.BodyUntilClose:
                input = [];
                return false;
            case Part.Body or Part.Chunk:
                int count = (int)Math.Min(_bytesLeft, input.Length);
                input = input[count..];
                _bytesLeft -= count;
                if (_bytesLeft == 0 && _part == Part.Chunk)
                    _part = Part.ChunkEnd;
                return _bytesLeft == 0 && _part == Part.Body;
            default:
                return TryTakeLine(ref input, out ReadOnlySpan<byte> line) && ReadChunkLine(line);
        }
    }

    private bool ReadChunkLine(ReadOnlySpan<byte> line)
    {
        if (_part == Part.Trailer)
            return line.IsEmpty;

        if (_part == Part.ChunkEnd)
        {
            _part = line.IsEmpty ? Part.ChunkSize : throw new ReplyException("A chunk is longer than its size says");
            return false;
        }

        int extensions = line.IndexOf((byte)';');
        _bytesLeft = ParseLength((extensions < 0 ? line : line[..extensions]).TrimEnd(Blanks), 'x');
        _part = _bytesLeft == 0 ? Part.Trailer : Part.Chunk;
        return false;
    }

    private bool ReadHead(ref ReadOnlySpan<byte> input, bool answersHead)
    {
        if (input.CommonPrefixLength("HTTP/1."u8) < Math.Min(input.Length, "HTTP/1.".Length))
            throw new ReplyException("The server sent something that is not an HTTP reply");

        ReadOnlySpan<byte> rest = input;
        TryTakeLine(ref rest, out ReadOnlySpan<byte> statusLine);
        ReadOnlySpan<byte> fields = rest;
        for (ReadOnlySpan<byte> line = statusLine; !line.IsEmpty;)
        {
            if (!TryTakeLine(ref rest, out line))
                return false;
        }
        if (statusLine.IsEmpty)
            return false;

        input = rest;
        Status = ReadStatus(statusLine);

        // An interim reply, such as 100 Continue, is followed by the real one.
        if (Status < 200)
            return false;

        ReadFields(fields, isHttp10: statusLine.StartsWith("HTTP/1.0"u8), hasBody: !answersHead && Status is not (204 or 304));
        return _part == Part.Body && _bytesLeft == 0;
    }

    private static int ReadStatus(ReadOnlySpan<byte> line)
    {
        ReadOnlySpan<byte> code = line["HTTP/1.".Length..] is [_, (byte)' ', .. var afterVersion] ? afterVersion : [];
        return Utf8Parser.TryParse(code, out int status, out int digits) && digits == 3 && status is >= 100 and not 101
            ? status
            : throw new ReplyException("A reply has a status line that is malformed, or that switches protocols");
    }

    private void ReadFields(ReadOnlySpan<byte> fields, bool isHttp10, bool hasBody)
    {
        bool closes = false, keepsAlive = false;
        bool? isChunked = null;
        long? length = null;
        while (TryTakeField(ref fields, out ReadOnlySpan<byte> name, out ReadOnlySpan<byte> value))
        {
            bool isConnection = Ascii.EqualsIgnoreCase(name, "Connection"u8);
            bool isCoding = Ascii.EqualsIgnoreCase(name, "Transfer-Encoding"u8);
            if (!isConnection && !isCoding && !(hasBody && Ascii.EqualsIgnoreCase(name, "Content-Length"u8)))
                continue;

            foreach (Range range in value.Split((byte)','))
            {
                ReadOnlySpan<byte> item = value[range].Trim(Blanks);
                if (isConnection)
                {
                    closes |= Ascii.EqualsIgnoreCase(item, "close"u8);
                    keepsAlive |= Ascii.EqualsIgnoreCase(item, "keep-alive"u8);
                }
                else if (isCoding)
                {
                    // The last coding frames the body.
                    isChunked = item.IsEmpty ? isChunked : Ascii.EqualsIgnoreCase(item, "chunked"u8);
                }
                else
                {
                    long stated = ParseLength(item, 'D');
                    length = (length ?? stated) == stated ? stated : throw new ReplyException("A reply states two different lengths");
                }
            }
        }

        _bytesLeft = hasBody ? length ?? 0 : 0;
        _part = !hasBody || (isChunked is null && length is not null) ? Part.Body : isChunked == true ? Part.ChunkSize : Part.BodyUntilClose;
        IsLast = closes || EndsAtClose || (isHttp10 && (!keepsAlive || isChunked is not null));
    }
}
