using System.Text.RegularExpressions;

namespace TcpKv.Client.Tests.Manual;

/// <summary>A fenced block of a Markdown page.</summary>
/// <param name="LineNumber">The line of its opening fence.</param>
/// <param name="Introduction">The paragraph just above it.</param>
/// <param name="Lines">What is between its fences.</param>
internal sealed partial record CodeBlock(int LineNumber, string Introduction, string[] Lines)
{
    public static string Repository { get; } = Path.GetFullPath((string)AppContext.GetData("Repository")!);

    /// <summary>The path of the script or test that the page says runs this block, or null.</summary>
    public string? Runner => RunBy.Match(Introduction) is { Success: true } match ? match.Groups[1].Value : null;

    [GeneratedRegex(@"<!-- run by (\S+) -->$")]
    private static partial Regex RunBy { get; }

    public static string ReadFile(string path) => File.ReadAllText(Path.Combine(Repository, path));

    public static IEnumerable<CodeBlock> In(string markdown)
    {
        string[] lines = [.. markdown.Split('\n').Select(line => line.Trim())];
        int[] fences = [.. Enumerable.Range(0, lines.Length).Where(index => IsFence(lines[index]))];
        foreach (int[] pair in fences.Chunk(2))
        {
            IEnumerable<string> above = Enumerable.Reverse(lines[..pair[0]]).SkipWhile(line => line == "").TakeWhile(line => line != "" && !IsFence(line));
            yield return new CodeBlock(pair[0] + 1, string.Join(' ', above.Reverse()), lines[(pair[0] + 1)..pair[^1]]);
        }
    }

    private static bool IsFence(string line) => line.StartsWith("```", StringComparison.Ordinal) || line.StartsWith("~~~", StringComparison.Ordinal);
}
