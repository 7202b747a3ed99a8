namespace TcpKv.Services.Options;

/// <summary>Recognizes a misspelt option.</summary>
internal static class Spelling
{
    /// <summary>One slip in this many letters still counts as the same name, so that "Host" isn't taken for "Port".</summary>
    private const int LettersPerSlip = 4;

    public static Option? NearestOption(string name) => OptionTable.All
        .Select(option => (Option: option, Slips: EditDistance(name, option.Name)))
        .Where(match => match.Slips <= match.Option.Name.Length / LettersPerSlip)
        .OrderBy(match => match.Slips)
        .Select(match => match.Option)
        .FirstOrDefault();

    private static int EditDistance(string typed, string name)
    {
        int[] row = [.. Enumerable.Range(0, name.Length + 1)];
        foreach (char letter in typed)
        {
            int diagonal = row[0]++;
            for (int i = 1; i < row.Length; i++)
            {
                int replace = diagonal + (char.ToUpperInvariant(letter) == char.ToUpperInvariant(name[i - 1]) ? 0 : 1);
                diagonal = row[i];
                row[i] = Math.Min(replace, Math.Min(row[i], row[i - 1]) + 1);
            }
        }

        return row[^1];
    }
}
