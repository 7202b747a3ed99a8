using System.Globalization;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Hold;

/// <summary>Lists such as <c>a,b-{1..3}</c>. The tool expands ranges itself, because a stack file has neither a shell nor loops.</summary>
internal static partial class NameList
{
    private const int MaxNames = 4096;

    /// <exception cref="FormatException">A range runs backwards, or the list is too long.</exception>
    public static List<string> Expand(string list)
    {
        List<string> names =
            [.. list.Split(',', StringSplitOptions.RemoveEmptyEntries | StringSplitOptions.TrimEntries).SelectMany(ExpandRanges).Take(MaxNames + 1)];
        return names.Count <= MaxNames ? names : throw new FormatException($"A list has at most {MaxNames} entries.");
    }

    private static IEnumerable<string> ExpandRanges(string name)
    {
        if (NumberRange().Match(name) is not { Success: true } range)
            return [name];

        string firstText = range.Groups[1].Value;
        int first = int.Parse(firstText, CultureInfo.InvariantCulture);
        int last = int.Parse(range.Groups[2].Value, CultureInfo.InvariantCulture);
        if (last < first)
            throw new FormatException($"The range {range.Value} is empty.");

        // As in a shell, {01..12} keeps its leading zeros.
        return Enumerable.Range(first, last - first + 1).SelectMany(number =>
            ExpandRanges(name[..range.Index] + $"{number}".PadLeft(firstText.Length, '0') + name[(range.Index + range.Length)..]));
    }

    [GeneratedRegex(@"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")]
    private static partial Regex NumberRange();
}
