using System.Globalization;
using System.Text;

namespace TcpKv.Cli.Load.Scripts;

/// <summary>The bytes of a request or a reply, with places for the two numbers, and bytes that may be anything.</summary>
internal sealed class Pattern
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

    private Pattern(Builder built, bool isHex)
    {
        _bytes = [.. built.Bytes];
        _connectionAt = [.. built.ConnectionAt];
        _keyAt = [.. built.KeyAt];
        _anyAt = [.. built.AnyAt];
        IsHex = isHex;
    }

    public int Length => _bytes.Length;

    public bool IsHex { get; }

    public bool HasAnyBytes => _anyAt.Length > 0;

    private bool IsLiteral => _connectionAt.Length + _keyAt.Length + _anyAt.Length == 0;

    public static Pattern FromText(string text)
    {
        var built = new Builder();
        for (ReadOnlySpan<char> rest = text; !rest.IsEmpty;)
        {
            if (built.TryTakeNumber(ref rest))
                continue;

            int length = rest[1..].IndexOf('{') is >= 0 and int brace ? brace + 1 : rest.Length;
            built.Bytes.AddRange(Encoding.UTF8.GetBytes(rest[..length].ToString()));
            rest = rest[length..];
        }
        return new Pattern(built, isHex: false);
    }

    /// <exception cref="FormatException">The message quotes where.</exception>
    public static Pattern FromHex(string text)
    {
        var built = new Builder();
        for (ReadOnlySpan<char> rest = text; !(rest = rest.TrimStart()).IsEmpty;)
        {
            if (built.TryTakeNumber(ref rest))
                continue;

            byte value = 0;
            if (rest.StartsWith(AnyByte))
                built.AnyAt.Add(built.Bytes.Count);
            else if (rest.Length < 2 || !byte.TryParse(rest[..2], NumberStyles.AllowHexSpecifier, null, out value))
                throw new FormatException($"it needs pairs of hexadecimal digits, such as 0d 0a, and has '{PlainText.Of(rest[..Math.Min(rest.Length, 12)].ToString())}'");
            built.Bytes.Add(value);
            rest = rest[2..];
        }
        return new Pattern(built, isHex: true);
    }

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

    private static void WriteNumber(Span<byte> destination, int number)
    {
        for (int index = NumberBytes - 1; index >= 0; index--)
        {
            (number, int digit) = Math.DivRem(number, 10);
            destination[index] = (byte)('0' + digit);
        }
    }

    private sealed class Builder
    {
        public List<byte> Bytes { get; } = [];

        public List<int> ConnectionAt { get; } = [];

        public List<int> KeyAt { get; } = [];

        public List<int> AnyAt { get; } = [];

        public bool TryTakeNumber(ref ReadOnlySpan<char> text)
        {
            bool isKey = text.StartsWith(Key);
            if (!isKey && !text.StartsWith(Connection))
                return false;

            (isKey ? KeyAt : ConnectionAt).Add(Bytes.Count);
            Bytes.AddRange(new byte[NumberBytes]);
            text = text[(isKey ? Key : Connection).Length..];
            return true;
        }
    }
}
