using System.Buffers;
using System.Buffers.Text;
using System.Runtime.CompilerServices;

namespace TcpKv.Services.Heartbeat;

/// <summary>The grammar of single HTTP/1 lines (RFC 9110 and 9112), given without their line ends.</summary>
internal static class HttpSyntax
{
    private const byte Delete = 0x7F;

    private static readonly SearchValues<byte> TokenBytes =
        SearchValues.Create("!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"u8);

    private static readonly SearchValues<byte> ControlBytes =
        SearchValues.Create([.. Enumerable.Range(0, ' ').Where(code => code != '\t').Select(code => (byte)code), Delete]);

    public static bool IsToken(byte letter) => TokenBytes.Contains(letter);

    /// <summary>Ignores extra spaces, which Arduino firmware often leaves when it prints a line in several calls.</summary>
    public static bool TrySplitRequestLine(ReadOnlySpan<byte> line, out ReadOnlySpan<byte> method, out ReadOnlySpan<byte> version)
    {
        line = Trim(line);
        int methodEnd = line.IndexOfAnyExcept(TokenBytes);
        int targetEnd = line.LastIndexOf((byte)' ');
        method = line[..Math.Max(methodEnd, 0)];
        version = line[(targetEnd + 1)..];
        if (methodEnd <= 0 || methodEnd >= targetEnd || line[methodEnd] != ' ')
            return false;

        // It may be empty: older ESP8266 and ESP32 cores send that for a URL with no slash.
        ReadOnlySpan<byte> target = Trim(line[methodEnd..targetEnd]);
        return !target.ContainsAnyInRange((byte)0, (byte)' ') && !target.Contains(Delete)
            && version.StartsWith("HTTP/"u8) && IsVersionNumber(version["HTTP/"u8.Length..]);
    }

    /// <summary>Splits a header or trailer that isn't empty, and trims its value.</summary>
    public static Refusal? SplitField(ReadOnlySpan<byte> line, out ReadOnlySpan<byte> name, out ReadOnlySpan<byte> value)
    {
        int nameEnd = line.IndexOfAnyExcept(TokenBytes);
        if (nameEnd <= 0 || line[nameEnd] != ':')
        {
            name = value = default;
            return IsBlank(line[0]) ? Refusal.FoldedLine
                : nameEnd > 0 && Trim(line[nameEnd..]).StartsWith((byte)':') ? Refusal.SpaceBeforeColon
                : Refusal.BadHeader;
        }

        name = line[..nameEnd];
        value = Trim(line[(nameEnd + 1)..]);
        return value.ContainsAny(ControlBytes) ? Refusal.ControlCharacter : null;
    }

    /// <summary>A length too large to count comes out as <see cref="long.MaxValue"/>.</summary>
    public static bool TryParseLength(ReadOnlySpan<byte> digits, out long length)
    {
        if (!Utf8Parser.TryParse(digits, out length, out _))
            length = long.MaxValue;
        return !digits.IsEmpty && !digits.ContainsAnyExceptInRange((byte)'0', (byte)'9');
    }

    /// <summary>Ignores any extension. A size too large to count comes out as <see cref="uint.MaxValue"/>.</summary>
    public static bool TryParseChunkSize(ReadOnlySpan<byte> line, out uint size)
    {
        int digits = 0;
        while (digits < line.Length && char.IsAsciiHexDigit((char)line[digits]))
            digits++;

        if (!Utf8Parser.TryParse(line[..digits], out size, out _, 'X'))
            size = uint.MaxValue;
        return digits > 0 && Trim(line[digits..]) is [] or [(byte)';', ..] && !line.ContainsAny(ControlBytes);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static ReadOnlySpan<byte> Trim(ReadOnlySpan<byte> text)
    {
        while (!text.IsEmpty && IsBlank(text[0]))
            text = text[1..];
        while (!text.IsEmpty && IsBlank(text[^1]))
            text = text[..^1];
        return text;
    }

    private static bool IsBlank(byte letter) => letter is (byte)' ' or (byte)'\t';

    private static bool IsVersionNumber(ReadOnlySpan<byte> text) =>
        text is [>= (byte)'0' and <= (byte)'9'] or [>= (byte)'0' and <= (byte)'9', (byte)'.', >= (byte)'0' and <= (byte)'9'];
}
