using System.Text.Json;
using TcpKv.Services.Options;

namespace TcpKv.Cli.Load.Scripts;

/// <summary>Reads a script's JSON. It refuses a field that it doesn't know, since a misspelt one would change the load unseen.</summary>
internal sealed class ScriptParser(string fileName)
{
    private const int MaxUntilBytes = 1024;

    private static readonly JsonDocumentOptions Lenient = new() { CommentHandling = JsonCommentHandling.Skip, AllowTrailingCommas = true };
    private static readonly string[] ScriptFields = ["version", "connect", "requests"];
    private static readonly string[] StepFields = ["send", "sendHex", "expect", "expectHex", "until", "weight"];

    public (Step[] Connect, Step[] Requests) Parse(string text)
    {
        if (string.IsNullOrWhiteSpace(text))
            throw Invalid("it is empty");

        try
        {
            using var document = JsonDocument.Parse(text, Lenient);
            Dictionary<string, JsonElement> script = FieldsOf(document.RootElement, "the script", ScriptFields);
            if (script.TryGetValue("version", out JsonElement version) && version.ToString() != $"{Script.Version}")
                throw Invalid($"its version is {PlainText.Of(version.ToString())}, and this tcpkv reads {Script.Version}");

            Step[] requests = [.. StepsOf(script, "requests").Where(step => step.Weight > 0)];
            return requests.Length > 0 ? (StepsOf(script, "connect"), requests) : throw Invalid("it needs at least one step in \"requests\"");
        }
        catch (JsonException error)
        {
            // The parser's message ends with a position that counts from 0.
            string cause = error.Message.Split(" LineNumber:")[0].TrimEnd('.');
            throw Invalid($"it isn't valid JSON at line {error.LineNumber + 1}, column {error.BytePositionInLine + 1}. {cause}");
        }
        catch (InvalidOperationException error)
        {
            // The text has an escape that stands for half a character.
            throw Invalid(error.Message.TrimEnd('.'));
        }
    }

    private Step[] StepsOf(Dictionary<string, JsonElement> script, string list)
    {
        if (!script.TryGetValue(list, out JsonElement steps))
            return [];

        return steps.ValueKind == JsonValueKind.Array
            ? [.. steps.EnumerateArray().Select((step, index) => ReadStep(step, $"{list}[{index}]", isRequest: list == "requests"))]
            : throw Invalid($"\"{list}\" must be a list of steps, in [ ]");
    }

    private Step ReadStep(JsonElement element, string name, bool isRequest)
    {
        Dictionary<string, JsonElement> fields = FieldsOf(element, name, StepFields);
        var step = new Step(
            name,
            ReadEither(fields, name, "send"),
            ReadEither(fields, name, "expect"),
            new Pattern(TextOf(fields, name, "until") ?? "", isHex: false),
            ReadWeight(fields, name));
        string? problem = step switch
        {
            { Send.HasAnyBytes: true } => $"has {Pattern.AnyByte} in sendHex, where every byte must be given",
            { Until.Length: > MaxUntilBytes } => $"has an until of over {MaxUntilBytes} bytes",
            { Send.Length: 0 } when isRequest => "needs send or sendHex",
            { HasReply: false } when isRequest => "needs expect, expectHex or until: a request is counted by its reply",
            { Send.Length: 0, HasReply: false } => "neither sends nor expects anything",
            _ => null,
        };
        return problem is null ? step : throw Invalid($"{name} {problem}");
    }

    private Pattern ReadEither(Dictionary<string, JsonElement> fields, string step, string field)
    {
        string? text = TextOf(fields, step, field);
        string? hex = TextOf(fields, step, field + "Hex");
        if (text is not null && hex is not null)
            throw Invalid($"{step} has both {field} and {field}Hex");

        try
        {
            return new Pattern(hex ?? text ?? "", isHex: hex is not null);
        }
        catch (FormatException error)
        {
            throw Invalid($"{step}.{field}Hex: {error.Message}");
        }
    }

    private double ReadWeight(Dictionary<string, JsonElement> fields, string step)
    {
        if (!fields.TryGetValue("weight", out JsonElement value))
            return 1;

        return value.ValueKind == JsonValueKind.Number && value.TryGetDouble(out double weight) && weight is >= 0 and <= 1e12
            ? weight
            : throw Invalid($"{step}.weight must be a number from 0 up");
    }

    private string? TextOf(Dictionary<string, JsonElement> fields, string step, string field) =>
        !fields.TryGetValue(field, out JsonElement value) ? null
        : value.ValueKind == JsonValueKind.String ? value.GetString()
        : throw Invalid($"{step}.{field} must be text, in quotes");

    private Dictionary<string, JsonElement> FieldsOf(JsonElement element, string name, string[] known)
    {
        if (element.ValueKind != JsonValueKind.Object)
            throw Invalid($"{name} must be an object, in {{ }}");

        var fields = new Dictionary<string, JsonElement>(StringComparer.OrdinalIgnoreCase);
        foreach (JsonProperty field in element.EnumerateObject().Where(field => field.Value.ValueKind != JsonValueKind.Null))
        {
            if (!known.Contains(field.Name, StringComparer.OrdinalIgnoreCase))
            {
                string advice = Spelling.Nearest(field.Name, known) is { } near ? $"Did you mean {near}?" : $"It takes {string.Join(", ", known)}.";
                throw CliException.Usage($"--Script {fileName}: {name} has the unknown field {Setting.Quote(field.Name)}. {advice}");
            }
            if (!fields.TryAdd(field.Name, field.Value))
                throw Invalid($"{name} has {field.Name} twice");
        }
        return fields;
    }

    private CliException Invalid(string cause) => CliException.Usage($"--Script {fileName}: {cause}.");
}
