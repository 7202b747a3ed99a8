using System.Text;
using System.Text.Json;

namespace TcpKv.Services.Options;

/// <summary>Reads the file that <c>--Config</c> names.</summary>
internal static class ConfigFile
{
    private const int MaxCharacters = 1024 * 1024;
    private const string Example = """{ "Port": 7000 }""";

    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: true, throwOnInvalidBytes: true);
    private static readonly JsonDocumentOptions Lenient = new() { CommentHandling = JsonCommentHandling.Skip, AllowTrailingCommas = true };

    public static List<Setting> Read(string path)
    {
        try
        {
            using var document = JsonDocument.Parse(ReadText(path), Lenient);
            return document.RootElement.ValueKind == JsonValueKind.Object
                ? [.. ReadSettings(document.RootElement, $"in {path}")]
                : throw Unreadable(path, $"it must hold one JSON object, such as {Example}.");
        }
        catch (JsonException error)
        {
            string cause = error.Message.Split(" LineNumber:")[0]; // whose numbers count from 0
            throw Unreadable(path, $"it isn't valid JSON at line {error.LineNumber + 1}, column {error.BytePositionInLine + 1}. {cause}");
        }
        catch (DecoderFallbackException)
        {
            throw Unreadable(path, "it isn't UTF-8 text. Save it as UTF-8.");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or InvalidOperationException)
        {
            throw Unreadable(path, Directory.Exists(path) ? "it is a folder." : error.Message);
        }
    }

    private static ReadOnlyMemory<char> ReadText(string path)
    {
        using var reader = new StreamReader(path, StrictUtf8);
        var buffer = new char[MaxCharacters + 1];
        Memory<char> text = buffer.AsMemory(0, reader.ReadBlock(buffer));
        if (text.Length > MaxCharacters)
            throw Unreadable(path, $"it has more than {MaxCharacters} characters.");
        if (text.Span.Contains('\0'))
            throw Unreadable(path, "it holds NUL bytes, as UTF-16 with no byte order mark does. Save it as UTF-8.");
        if (text.Span.IsWhiteSpace())
            throw Unreadable(path, $"it is empty. It must hold one JSON object, such as {Example}.");

        return text;
    }

    private static IEnumerable<Setting> ReadSettings(JsonElement root, string origin)
    {
        foreach (JsonProperty property in root.EnumerateObject())
        {
            if (property.Value.ValueKind is JsonValueKind.Object or JsonValueKind.Array)
                throw new OptionException($"{Setting.Quote(property.Name)} {origin} holds an object or a list. The file must be flat, such as {Example}.");

            Option option = Setting.FindOption(property.Name, origin);
            if (option == OptionTable.Config)
                throw new OptionException($"Config {origin}: one file of options can't name another.");
            if (property.Value.ValueKind != JsonValueKind.Null)
                yield return new Setting(option, property.Value.ToString(), origin);
        }
    }

    private static OptionException Unreadable(string path, string cause) => new($"Can't read the Config file {path}: {cause}");
}
