using System.Diagnostics.CodeAnalysis;
using TcpKv.Services.Options;

namespace TcpKv.Services.Heartbeat;

/// <summary>
/// Finds the lines and the body of one HTTP/1 request, however it is split. It uses each line as soon as that is
/// whole, and remembers how far it has searched an unfinished one, so its time is linear and it allocates nothing.
/// </summary>
internal struct RequestParser(int maxHeadBytes, BearerToken? token = null)
{
    private const int MaxChunkLineBytes = 1024;

    /// <summary>Up to two line ends before a request count as left over from the previous request, and start no time-out.</summary>
    private const int StrayBytes = 4;

    private RequestHead _head;
    private Stage _stage;
    private int _emptyLineBytes;
    private int _searchedBytes;
    private int _chunkedBytes;

    /// <summary>In a body, the bytes still to drop. Otherwise, the most that this stage's lines may still take.</summary>
    private int _bytesLeft;

    private enum Stage : byte
    {
        EmptyLines,
        RequestLine,
        Headers,
        SizedBody,
        ChunkSize,
        ChunkData,
        ChunkEnd,
        Trailers,
        Done,
    }

    [UnscopedRef]
    public readonly ref readonly RequestHead Head => ref _head;

    public Refusal? Refusal { readonly get; private set; }

    /// <summary>Whether a line among the chunks ended without CR. A proxy on the way may then disagree about where the request ends.</summary>
    public bool HasBareLfAmongChunks { readonly get; private set; }

    public readonly bool IsInRequestLine => _stage == Stage.RequestLine;

    public readonly bool IsInsideRequest => _stage != Stage.EmptyLines || _emptyLineBytes > StrayBytes;

    /// <param name="input">The bytes that earlier calls didn't use, and any new ones.</param>
    /// <param name="used">How many of those bytes the parser has consumed.</param>
    /// <param name="owesContinue">True in the one call that accepts a head whose sender waits for a 100.</param>
    public ParseResult Parse(ReadOnlySpan<byte> input, out int used, out bool owesContinue)
    {
        bool wasInHead = _stage <= Stage.Headers;
        ReadOnlySpan<byte> rest = input;
        for (bool goesOn = true; goesOn && !rest.IsEmpty && _stage != Stage.Done && Refusal is null;)
        {
            if (_stage == Stage.EmptyLines)
                rest = rest[SkipEmptyLines(rest)..];
            else if (_stage is Stage.SizedBody or Stage.ChunkData)
                rest = rest[SkipBody(rest.Length)..];
            else if (goesOn = TryTakeLine(ref rest, out ReadOnlySpan<byte> line))
                Refusal = ReadLine(line);
        }

        used = input.Length - rest.Length;
        owesContinue = wasInHead && _stage > Stage.Headers && _head.ExpectsContinue;
        return Refusal is not null ? ParseResult.Refused : _stage == Stage.Done ? ParseResult.Complete : ParseResult.Incomplete;
    }

    private int SkipEmptyLines(ReadOnlySpan<byte> input)
    {
        int start = input.IndexOfAnyExcept((byte)'\r', (byte)'\n');
        int skipped = start < 0 ? input.Length : start;
        _emptyLineBytes += skipped;
        if (_emptyLineBytes > maxHeadBytes)
            Refusal = Refusal.OnlyEmptyLines;
        else if (start >= 0)
            Refusal = HttpSyntax.IsToken(input[start]) ? Enter(Stage.RequestLine, maxHeadBytes) : Refusal.NotHttp;
        return skipped;
    }

    private int SkipBody(int availableBytes)
    {
        int skipped = Math.Min(availableBytes, _bytesLeft);
        _bytesLeft -= skipped;
        if (_bytesLeft == 0)
            Enter(_stage == Stage.ChunkData ? Stage.ChunkEnd : Stage.Done, "\r\n".Length);
        return skipped;
    }

    private bool TryTakeLine(scoped ref ReadOnlySpan<byte> input, out ReadOnlySpan<byte> line)
    {
        // Never looking past the bound makes the outcome the same for every split.
        int reach = Math.Min(input.Length, _bytesLeft);
        int found = input[_searchedBytes..reach].IndexOf((byte)'\n');
        if (found < 0)
        {
            _searchedBytes = reach;
            Refusal = reach < _bytesLeft ? null : RefuseLongLine();
            line = default;
            return false;
        }

        int end = _searchedBytes + found;
        bool hasCr = end > 0 && input[end - 1] == '\r';
        HasBareLfAmongChunks |= !hasCr && _stage > Stage.Headers;
        line = input[..(hasCr ? end - 1 : end)];
        input = input[(end + 1)..];
        _bytesLeft -= end + 1;
        _searchedBytes = 0;
        return true;
    }

    private readonly Refusal RefuseLongLine() => _stage switch
    {
        Stage.ChunkSize => Refusal.BadChunkSize,
        Stage.ChunkEnd => Refusal.ChunkOverrun,
        Stage.Trailers => Refusal.TrailersTooLarge,
        _ => Refusal.HeadTooLarge,
    };

    private Refusal? ReadLine(ReadOnlySpan<byte> line) => _stage switch
    {
        Stage.RequestLine => _head.ReadRequestLine(line) ?? Enter(Stage.Headers, _bytesLeft),
        Stage.Headers => line.IsEmpty ? _head.ReadEnd(token) ?? EnterBody() : _head.ReadHeader(line, token),
        Stage.ChunkSize => ReadChunkSize(line),
        Stage.ChunkEnd => line.IsEmpty ? Enter(Stage.ChunkSize, MaxChunkLineBytes) : Refusal.ChunkOverrun,
        _ => line.IsEmpty ? Enter(Stage.Done, 0) : HttpSyntax.SplitField(line, out _, out _),
    };

    private Refusal? EnterBody() => _head.IsChunked
        ? Enter(Stage.ChunkSize, MaxChunkLineBytes)
        : Enter(_head.HasBody ? Stage.SizedBody : Stage.Done, (int)_head.SizedBodyBytes);

    private Refusal? ReadChunkSize(ReadOnlySpan<byte> line)
    {
        if (!HttpSyntax.TryParseChunkSize(line, out uint size))
            return Refusal.BadChunkSize;
        if (size > RequestHead.MaxBodyBytes - _chunkedBytes)
            return Refusal.BodyTooLarge;

        _chunkedBytes += (int)size;
        return size == 0 ? Enter(Stage.Trailers, maxHeadBytes) : Enter(Stage.ChunkData, (int)size);
    }

    /// <summary>Returns no refusal, so that it can end a chain of checks.</summary>
    private Refusal? Enter(Stage stage, int bytes)
    {
        _stage = stage;
        _bytesLeft = bytes;
        return null;
    }
}
