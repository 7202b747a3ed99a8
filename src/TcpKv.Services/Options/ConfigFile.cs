using System.Text.Json;

namespace TcpKv.Services.Options;

/// <summary>Reads the file that <c>--Config</c> names.</summary>
internal static class ConfigFile
{
    private const string Example = """{ "Port": 7000 }""";

    private static readonly JsonDocumentOptions Lenient = new() { CommentHandling = JsonCommentHandling.Skip, AllowTrailingCommas = true };

    public static List<Setting> Read(string path)
    {
        var file = new TextFile(OptionTable.Config.Name, path);
        string text = file.Read();
        if (string.IsNullOrWhiteSpace(text))
            throw file.Unusable($"it is empty. It must hold one JSON object, such as {Example}.");

        try
        {
            using var document = JsonDocument.Parse(text, Lenient);
            return document.RootElement.ValueKind == JsonValueKind.Object
                ? [.. ReadSettings(document.RootElement, $"in {path}")]
                : throw file.Unusable($"it must hold one JSON object, such as {Example}.");
        }
        catch (JsonException error)
        {
            string cause = error.Message.Split(" LineNumber:")[0]; // whose numbers count from 0
            throw file.Unusable($"it isn't valid JSON at line {error.LineNumber + 1}, column {error.BytePositionInLine + 1}. {cause}");
        }
        catch (InvalidOperationException error)
        {
            // An escape that stands for half a character.
            throw file.Unusable(error.Message);
        }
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
}
