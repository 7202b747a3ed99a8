using System.Buffers.Text;
using TcpKv.Engine;

namespace Redis;

/// <summary>RESP2, the Redis wire format, with no copy and no allocation.</summary>
internal static class Resp
{
    public const int MaxCommandBytes = 16 << 20;
    public const int MaxWords = 1024;
    public const int Incomplete = 0;
    public const int Malformed = -1;

    private const int MaxInlineBytes = 64 << 10;

    /// <summary>A marker, up to nine digits, CR and LF.</summary>
    private const int MaxHeaderBytes = 12;

    /// <summary>Finds the words of the first command. Returns its length, <see cref="Incomplete"/> or <see cref="Malformed"/>.</summary>
    public static int ReadCommand(ReadOnlySpan<byte> input, List<Range> words)
    {
        words.Clear();
        if (input[0] != '*') return ReadInline(input, words);

        int position = ReadHeader(input, '*', MaxWords, out int count);
        while (position > 0 && words.Count < count)
        {
            int header = ReadHeader(input[position..], '$', MaxCommandBytes - position - MaxHeaderBytes - 2, out int length);
            if (header <= 0) return header;

            int start = position + header, end = start + length;
            if (input.Length < end + 2) return Incomplete;
            if (input[end] != '\r' || input[end + 1] != '\n') return Malformed;
            words.Add(start..end);
            position = end + 2;
        }

        return position;
    }

    public static void WriteInteger(int value, ref Outbox outbox) => outbox.Advance(WriteHeader(':', value, outbox.GetSpan(MaxHeaderBytes)));

    public static void WriteBulk(ReadOnlySpan<byte> value, ref Outbox outbox)
    {
        Span<byte> reply = outbox.GetSpan(MaxHeaderBytes + value.Length + 2);
        int header = WriteHeader('$', value.Length, reply);
        value.CopyTo(reply[header..]);
        "\r\n"u8.CopyTo(reply[(header + value.Length)..]);
        outbox.Advance(header + value.Length + 2);
    }

    /// <summary>A command as a person types it: words between spaces. Quotes are refused, rather than stored as part of a word.</summary>
    private static int ReadInline(ReadOnlySpan<byte> input, List<Range> words)
    {
        int end = input[..Math.Min(input.Length, MaxInlineBytes)].IndexOf((byte)'\n');
        if (end < 0) return input.Length < MaxInlineBytes ? Incomplete : Malformed;

        ReadOnlySpan<byte> line = input[..end];
        foreach (Range word in line.SplitAny(" \t\r"u8))
        {
            if (line[word].IsEmpty) continue;
            if (words.Count == MaxWords || line[word].ContainsAny("\"'"u8)) return Malformed;
            words.Add(word);
        }

        return end + 1;
    }

    private static int ReadHeader(ReadOnlySpan<byte> input, char marker, int max, out int number)
    {
        number = 0;
        if (input.IsEmpty) return Incomplete;
        if (input[0] != marker) return Malformed;

        int end = 1;
        for (; end < input.Length && char.IsAsciiDigit((char)input[end]); end++)
        {
            number = (number * 10) + (input[end] - '0');
            if (number > max || end == MaxHeaderBytes - 2) return Malformed;
        }

        if (input.Length < end + 2) return Incomplete;
        return end > 1 && input[end] == '\r' && input[end + 1] == '\n' ? end + 2 : Malformed;
    }

    private static int WriteHeader(char marker, int number, Span<byte> reply)
    {
        reply[0] = (byte)marker;
        Utf8Formatter.TryFormat(number, reply[1..], out int digits);
        "\r\n"u8.CopyTo(reply[(1 + digits)..]);
        return digits + 3;
    }
}
