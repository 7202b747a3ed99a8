using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>The <c>@name = value</c> lines of a .http file. A value is worked out only where it is used, so an unused one may be anything.</summary>
internal sealed partial class HttpFileVariables
{
    private const int MaxDepth = 32;

    private readonly Dictionary<string, List<TextLine>> _definitions = [];

    public static bool IsDefinition(TextLine line) => Definition().IsMatch(line.Text);

    public void Define(TextLine line)
    {
        GroupCollection parts = Definition().Match(line.Text).Groups;
        _definitions.TryAdd(parts["name"].Value, []);
        _definitions[parts["name"].Value].Add(line with { Text = parts["value"].Value.Trim() });
    }

    /// <summary>Gives the line's text with each <c>{{name}}</c> replaced.</summary>
    /// <exception cref="FormatException">A variable has no value.</exception>
    public string Expand(TextLine line) => Expand(line, line, [], depth: 0);

    private static string WhyUndefined(string name) =>
        name.StartsWith('$') ? "is made anew by the editor for each request, and tcpkv sends the same bytes each time. Write a value in its place"
        : name.Contains(".response") || name.Contains(".request") ? "comes from another request, which tcpkv can't follow. Write a value in its place, or replace a header with --Header"
        : $"has no value. Environment files aren't read, so add a line \"@{name} = ...\", or replace a header with --Header";

    /// <param name="text">The line, or a definition that it depends on.</param>
    /// <param name="use">The line of the request.</param>
    /// <param name="known">The values worked out for this use, without which nested definitions could take exponential time.</param>
    /// <param name="depth">How many definitions lead here.</param>
    private string Expand(TextLine text, TextLine use, Dictionary<string, string> known, int depth)
    {
        if (text.Text.Contains('\uFFFD'))
            throw text.Error("the text isn't UTF-8. Save the file as UTF-8");

        long length = text.Text.Length;
        return Reference().Replace(text.Text, reference =>
        {
            string name = reference.Groups["name"].Value;
            if (reference.Groups["list"].Success)
                throw text.Error($"{{{{{name}}}}} is used as a list, which tcpkv can't look into. Write a value in its place");
            if (!known.TryGetValue(name, out string? value))
            {
                if (!_definitions.TryGetValue(name, out List<TextLine>? definitions))
                    throw text.Error($"{{{{{name}}}}} {WhyUndefined(name)}");
                if (depth == MaxDepth)
                    throw text.Error($"{{{{{name}}}}} is defined in terms of itself");

                // Visual Studio and Rider take the latest definition above. VS Code also allows one further down.
                known[name] = value = Expand(definitions.LastOrDefault(definition => definition.Number < use.Number, definitions[0]), use, known, depth + 1);
            }
            length += value.Length;
            if (length > BodyFile.MaxBytes)
                throw use.Error($"the variables come to more than {BodyFile.MaxBytes >> 20} MiB");
            return reference.Groups["encodes"].Success ? Uri.EscapeDataString(value) : value;
        });
    }

    [GeneratedRegex(@"^\s*@(?<name>[\w.-]+)\s*=(?<value>.*)")]
    private static partial Regex Definition();

    /// <summary>Only the editor's own variables, and those that look into another request or into a list, have more than a name.</summary>
    [GeneratedRegex(@"\{\{\s*(?<encodes>%)?(?:(?<name>[\w.-]+)\s*|(?<name>\$(?>[\w.]+)|(?>[\w-]+)\.(?:response|request)|(?>[\w.-]+)(?=(?<list>\[)))[^{}]*)\}\}")]
    private static partial Regex Reference();
}
