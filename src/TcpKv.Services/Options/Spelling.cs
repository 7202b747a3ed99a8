namespace TcpKv.Services.Options;

/// <summary>Recognizes a misspelt name.</summary>
internal static class Spelling
{
    /// <summary>One slip in this many letters still counts as the same name, so that "Host" isn't taken for "Port".</summary>
    private const int LettersPerSlip = 4;

    /// <summary>The name that was most likely meant, or null if none is close.</summary>
    public static string? Nearest(string typed, IEnumerable<string> names) => names
        .Select(name => (Name: name, Slips: CountSlips(typed.ToUpperInvariant(), name.ToUpperInvariant())))
        .Where(match => match.Slips <= Math.Max(1, match.Name.Length / LettersPerSlip))
        .OrderBy(match => match.Slips)
        .Select(match => match.Name)
        .FirstOrDefault();

    /// <summary>A slip is a letter added, left out or replaced, or two neighbours swapped.</summary>
    private static int CountSlips(string typed, string name)
    {
        var slips = new int[typed.Length + 1, name.Length + 1];
        for (int t = 0; t <= typed.Length; t++)
        {
            for (int n = 0; n <= name.Length; n++)
                slips[t, n] = t == 0 || n == 0 ? t + n : Fewest(t, n);
        }

        return slips[typed.Length, name.Length];

        int Fewest(int t, int n)
        {
            int addedOrLeftOut = Math.Min(slips[t - 1, n], slips[t, n - 1]) + 1;
            int keptOrReplaced = slips[t - 1, n - 1] + (typed[t - 1] == name[n - 1] ? 0 : 1);
            bool isSwap = t > 1 && n > 1 && typed[t - 1] == name[n - 2] && typed[t - 2] == name[n - 1];
            return Math.Min(addedOrLeftOut, isSwap ? Math.Min(keptOrReplaced, slips[t - 2, n - 2] + 1) : keptOrReplaced);
        }
    }
}
