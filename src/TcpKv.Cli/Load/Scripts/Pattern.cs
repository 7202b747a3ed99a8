using System.Text;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load.Scripts;

/// <summary>The bytes of a request or a reply, with places for the two numbers, and bytes that may be anything.</summary>
internal sealed partial class Pattern
{
    public const string Connection = "{connection}";
    public const string Key = "{key}";
    public const string AnyByte = "??";
    public const int NumberBytes = 8;
    public const int MaxNumbers = 100_000_000;

    private readonly byte[] _bytes;
    private readonly int[] _connectionAt;
    private readonly int[] _keyAt;
    private readonly int[] _anyAt;

    /// <exception cref="FormatException">The text should be hexadecimal and isn't. The message quotes where.</exception>
    public Pattern(string text, bool isHex)
    {
        List<byte> bytes = [];
        List<int> connectionAt = [], keyAt = [], anyAt = [];
        foreach (string token in (isHex ? HexSeparator() : TextSeparator()).Split(text))
        {
            if (token is Connection or Key)
            {
                (token == Key ? keyAt : connectionAt).Add(bytes.Count);
                bytes.AddRange(new byte[NumberBytes]);
            }
            else if (isHex && token == AnyByte)
            {
                anyAt.Add(bytes.Count);
                bytes.Add(0);
            }
            else
            {
                bytes.AddRange(isHex ? ParseHex(token) : Encoding.UTF8.GetBytes(token));
            }
        }
        (_bytes, _connectionAt, _keyAt, _anyAt) = ([.. bytes], [.. connectionAt], [.. keyAt], [.. anyAt]);
        IsHex = isHex;
    }

    public int Length => _bytes.Length;

    public bool IsHex { get; }

    public bool HasAnyBytes => _anyAt.Length > 0;

    private bool IsLiteral => _connectionAt.Length + _keyAt.Length + _anyAt.Length == 0;

    public void CopyTo(Span<byte> destination, int connection, int key)
    {
        _bytes.CopyTo(destination);
        foreach (int at in _connectionAt)
            WriteNumber(destination[at..], connection);
        foreach (int at in _keyAt)
            WriteNumber(destination[at..], key);
    }

    /// <summary>The bytes, which are made in <paramref name="scratch"/> unless they never vary.</summary>
    public ReadOnlySpan<byte> Expand(Span<byte> scratch, int connection, int key)
    {
        if (IsLiteral)
            return _bytes;

        CopyTo(scratch, connection, key);
        return scratch[..Length];
    }

    /// <summary>Whether <paramref name="actual"/> is this pattern's part from <paramref name="offset"/> on.</summary>
    public bool Matches(ReadOnlySpan<byte> actual, int offset, Span<byte> scratch, int connection, int key)
    {
        ReadOnlySpan<byte> expected = Expand(scratch, connection, key).Slice(offset, actual.Length);
        foreach (int at in _anyAt)
        {
            if (at >= offset && at - offset < actual.Length)
                scratch[at] = actual[at - offset];
        }
        return expected.SequenceEqual(actual);
    }

    public bool IsAnyByte(int offset) => _anyAt.Contains(offset);

    private static byte[] ParseHex(string digits) => digits.Length % 2 == 0 && digits.All(char.IsAsciiHexDigit)
        ? Convert.FromHexString(digits)
        : throw new FormatException($"it needs pairs of hexadecimal digits, such as 0d 0a, and has '{PlainText.Of(string.Concat(digits.Take(12)))}'");

    private static void WriteNumber(Span<byte> destination, int number)
    {
        for (int index = NumberBytes - 1; index >= 0; index--)
        {
            (number, int digit) = Math.DivRem(number, 10);
            destination[index] = (byte)('0' + digit);
        }
    }

    // A split keeps the separators that a group captures.
    [GeneratedRegex(@"(\{connection\}|\{key\})")]
    private static partial Regex TextSeparator();

    [GeneratedRegex(@"(\{connection\}|\{key\}|\?\?)|\s+")]
    private static partial Regex HexSeparator();
}
