using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>The headers of a request, each kept as a line of the form <c>Name: value</c>.</summary>
internal static class HttpHeader
{
    private static readonly SearchValues<char> TokenCharacters =
        SearchValues.Create("!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");

    public static bool IsToken(ReadOnlySpan<char> text) => !text.IsEmpty && !text.ContainsAnyExcept(TokenCharacters);

    /// <exception cref="FormatException">The name or the value can't be sent. The message quotes no value.</exception>
    public static string Line(string name, string value)
    {
        if (!IsToken(name))
            throw new FormatException("a header's name is empty, or holds a space or another character that HTTP forbids there");

        // A token that was read from a file brings its line end.
        value = value.Trim(' ', '\t', '\r', '\n');
        return value.Any(character => char.IsControl(character) && character != '\t')
            ? throw new FormatException($"the value of {name} holds a line end or another control character")
            : $"{name}: {value}";
    }

    public static bool IsNamed(string line, string name) =>
        line.StartsWith(name, StringComparison.OrdinalIgnoreCase) && line.AsSpan(name.Length).StartsWith(':');

    /// <summary>The value of the first header of that name, or null.</summary>
    public static string? Find(IEnumerable<string> lines, string name) => lines.FirstOrDefault(line => IsNamed(line, name))?[(name.Length + 2)..];

    /// <summary>Whether the header says where the body ends, which only the client that sends it can know.</summary>
    public static bool FramesBody(string line) => IsNamed(line, "Content-Length") || IsNamed(line, "Transfer-Encoding");
}
