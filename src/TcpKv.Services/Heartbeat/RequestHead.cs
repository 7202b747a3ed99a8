using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Text;
using TcpKv.Services.Options;

namespace TcpKv.Services.Heartbeat;

/// <summary>What a request's line and headers mean for a heartbeat, gathered a line at a time. Each step returns null, or why it refuses.</summary>
internal struct RequestHead
{
    public const int MaxBodyBytes = 64 * 1024;

    private IdBuffer _id;
    private long? _contentLength;
    private byte _idBytes;
    private bool _hasToken;
    private bool _asksToClose;
    private bool _asksToKeepAlive;

    [UnscopedRef]
    public readonly ReadOnlySpan<byte> DeviceId => _id[.._idBytes];

    public bool IsHttp10 { readonly get; private set; }

    public bool IsChunked { readonly get; private set; }

    public bool ExpectsContinue { readonly get; private set; }

    /// <summary>The size of a body that isn't chunked.</summary>
    public readonly long SizedBodyBytes => IsChunked ? 0 : _contentLength.GetValueOrDefault();

    public readonly bool HasBody => IsChunked || SizedBodyBytes > 0;

    /// <summary>Whether HTTP's rules keep the connection open, and no proxy on the way could disagree about where the request ends.</summary>
    public readonly bool AllowsKeepAlive => !_asksToClose && (IsHttp10 ? _asksToKeepAlive && !IsChunked : !(IsChunked && _contentLength.HasValue));

    public Refusal? ReadRequestLine(ReadOnlySpan<byte> line)
    {
        if (!HttpSyntax.TrySplitRequestLine(line, out ReadOnlySpan<byte> method, out ReadOnlySpan<byte> version))
            return Refusal.BadRequestLine;

        IsHttp10 = version.SequenceEqual("HTTP/1.0"u8);
        if (!IsHttp10 && !version.SequenceEqual("HTTP/1.1"u8))
            return Refusal.WrongVersion;
        return method.SequenceEqual("PUT"u8) || method.SequenceEqual("POST"u8) ? null : Refusal.WrongMethod;
    }

    public Refusal? ReadHeader(ReadOnlySpan<byte> line, BearerToken? token)
    {
        if (HttpSyntax.SplitField(line, out ReadOnlySpan<byte> name, out ReadOnlySpan<byte> value) is { } refusal)
            return refusal;

        if (Is(name, "device-id"u8))
            return ReadDeviceId(value);
        if (Is(name, "content-length"u8))
            return ReadContentLength(value);
        if (Is(name, "transfer-encoding"u8))
            return ReadTransferEncoding(value);
        if (token is not null && Is(name, "authorization"u8))
            return ReadAuthorization(value, token);

        if (Is(name, "connection"u8))
            ReadConnection(value);
        else if (Is(name, "expect"u8) && Is(value, "100-continue"u8))
            ExpectsContinue = !IsHttp10;
        return null;
    }

    /// <summary>The checks that need the whole head.</summary>
    public readonly Refusal? ReadEnd(BearerToken? token)
    {
        if (token is not null && !_hasToken)
            return Refusal.Unauthorized;
        if (SizedBodyBytes > MaxBodyBytes)
            return Refusal.BodyTooLarge;
        return _idBytes == 0 ? Refusal.MissingId : null;
    }

    // Most comparisons end at the length, which saves the call.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static bool Is(ReadOnlySpan<byte> text, ReadOnlySpan<byte> word) => text.Length == word.Length && Ascii.EqualsIgnoreCase(text, word);

    private Refusal? ReadDeviceId(ReadOnlySpan<byte> id)
    {
        if (!DeviceTable.IsValidId(id))
            return Refusal.InvalidId;
        if (_idBytes != 0)
            return id.SequenceEqual(DeviceId) ? null : Refusal.ConflictingIds;

        id.CopyTo(_id);
        _idBytes = (byte)id.Length;
        return null;
    }

    private Refusal? ReadAuthorization(ReadOnlySpan<byte> value, BearerToken token)
    {
        _hasToken = token.Accepts(value);
        return _hasToken ? null : Refusal.Unauthorized;
    }

    private Refusal? ReadContentLength(ReadOnlySpan<byte> digits)
    {
        if (!HttpSyntax.TryParseLength(digits, out long length))
            return Refusal.BadLength;
        return (_contentLength ??= length) == length ? null : Refusal.ConflictingLengths;
    }

    private Refusal? ReadTransferEncoding(ReadOnlySpan<byte> codings)
    {
        int timesChunked = 0;
        foreach (Range item in codings.Split((byte)','))
        {
            ReadOnlySpan<byte> coding = HttpSyntax.Trim(codings[item]);
            if (Is(coding, "chunked"u8))
                timesChunked++;
            else if (!coding.IsEmpty)
                return Refusal.UnknownCoding;
        }

        if (timesChunked != 1 || IsChunked)
            return Refusal.BadCoding;

        IsChunked = true;
        return null;
    }

    private void ReadConnection(ReadOnlySpan<byte> options)
    {
        foreach (Range item in options.Split((byte)','))
        {
            ReadOnlySpan<byte> option = HttpSyntax.Trim(options[item]);
            _asksToClose |= Is(option, "close"u8);
            _asksToKeepAlive |= Is(option, "keep-alive"u8);
        }
    }

    [InlineArray(DeviceTable.MaxIdBytes)]
    private struct IdBuffer
    {
        private byte _first;
    }
}
