using System.Text;
using System.Text.Encodings.Web;
using System.Text.Json;
using TcpKv.Cli.Load.Scripts;

namespace TcpKv.Cli.Record;

/// <summary>Writes a script's step as one line: as text where the bytes are text, and with what varied left open.</summary>
internal sealed class StepWriter(string? unique, List<string> notes, List<string> problems)
{
    private const int LongestEnding = 64;

    public bool HasFoundUnique { get; private set; }

    /// <param name="seen">Each time that the step was seen. The first one's request is used.</param>
    /// <param name="weight">How often to draw it.</param>
    public string Write(IReadOnlyList<Exchange> seen, int weight)
    {
        List<string> fields = weight > 1 ? [$"\"weight\": {weight}"] : [];
        if (seen[0].Send.Length > 0)
            fields.Add(Field("send", seen[0].Send));
        fields.AddRange(Expectation([.. seen.Select(exchange => exchange.Reply)], ByteText.Show(seen[0].Send, asHex: false)));
        return $"{{ {string.Join(", ", fields)} }}";
    }

    private static string Quoted(string text) => $"\"{JsonEncodedText.Encode(text, JavaScriptEncoder.UnsafeRelaxedJsonEscaping)}\"";

    /// <summary>Bytes that spell a placeholder must be written in hexadecimal to stay what they are.</summary>
    private static bool IsPlainText(byte[] bytes) => ByteText.IsText(bytes)
        && Encoding.UTF8.GetString(bytes) is var text && !text.Contains(Pattern.Key) && !text.Contains(Pattern.Connection);

    /// <summary>The shortest text that ends every reply, and is in none earlier.</summary>
    private static byte[]? FindEnding(byte[][] replies, int start) => Enumerable
        .Range(1, Math.Min(LongestEnding, replies.Min(reply => reply.Length) - start))
        .Select(length => replies[0][^length..])
        .FirstOrDefault(ending => IsPlainText(ending) && replies.All(reply => reply.AsSpan(start).IndexOf(ending) == reply.Length - start - ending.Length));

    private string[] Expectation(byte[][] replies, string request)
    {
        byte[] first = replies[0];
        bool isHttp = first.AsSpan().StartsWith("HTTP/1."u8);
        if (replies.Length == 1 && first.Length > 0)
            notes.Add("Some steps were seen only once, and won't replay if their replies vary. Have the client repeat them, or try the script with tcpkv load.");
        if (!isHttp && replies.All(reply => reply.AsSpan().SequenceEqual(first)))
            return [Field("expect", first)];

        int start = isHttp ? first.AsSpan().IndexOf((byte)'\n') + 1 : replies.Min(reply => reply.AsSpan().CommonPrefixLength(first));

        // The digits that a counter happened to keep say nothing of its next value.
        while (start > 0 && char.IsAsciiDigit((char)first[start - 1]))
            start--;
        if (isHttp && !replies.All(reply => reply.AsSpan().StartsWith(first.AsSpan(0, start))))
        {
            problems.Add($"The status of the reply to {request} varied. Use --Url with --MaxErrorPercent.");
            return [Field("expect", first)];
        }
        if ((isHttp || replies.All(reply => ByteText.IsText(reply))) && FindEnding(replies, start) is { } ending)
        {
            notes.Add(isHttp
                ? "An HTTP reply has a date in it, so only its status line and its end are checked. --Url needs no script, and reads any reply."
                : $"The reply to {request} varied, so only its start and its end are checked.");
            return [Field("expect", first[..start]), $"\"until\": {Quoted(Encoding.UTF8.GetString(ending))}"];
        }
        if (isHttp)
        {
            problems.Add("An HTTP reply has a date in it, and no fixed text at its end. Use --Url, with --Method, --Header and --Body.");
            return [Field("expect", first)];
        }
        if (replies.All(reply => reply.Length == first.Length))
        {
            notes.Add($"The reply to {request} varied, so the bytes that differed may be anything. It won't replay if others come to differ, as a counter's do.");
            return [$"\"expectHex\": \"{ByteText.Hex(first, at => replies.Any(reply => reply[at] != first[at]))}\""];
        }
        problems.Add($"The reply to {request} varied in a way that a script can't express. The first one is expected: edit that step.");
        return [Field("expect", first)];
    }

    private string Field(string name, byte[] bytes)
    {
        bool isText = IsPlainText(bytes);
        string value = isText ? Encoding.UTF8.GetString(bytes) : ByteText.Hex(bytes);
        if (unique is not null)
        {
            byte[] id = Encoding.UTF8.GetBytes(unique);
            HasFoundUnique |= bytes.AsSpan().IndexOf(id) >= 0;
            value = isText
                ? value.Replace(unique, Encoding.UTF8.GetString(id[..^Pattern.NumberBytes]) + Pattern.Connection, StringComparison.Ordinal)
                : value.Replace(ByteText.Hex(id), $"{ByteText.Hex(id.AsSpan(..^Pattern.NumberBytes))} {Pattern.Connection}".Trim(), StringComparison.Ordinal);
        }
        return $"\"{name}{(isText ? "" : "Hex")}\": {Quoted(value)}";
    }
}
