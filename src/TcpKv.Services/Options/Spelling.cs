namespace TcpKv.Services.Options;

/// <summary>Recognizes a misspelt name.</summary>
internal static class Spelling
{
    /// <summary>One edit in this many letters still counts as the same name, so that "Host" isn't taken for "Port".</summary>
    private const int LettersPerEdit = 4;

    /// <summary>The name that was most likely meant, or null if none is close.</summary>
    public static string? Nearest(string typed, IEnumerable<string> names) => names
        .Select(name => (Name: name, Edits: EditDistance(typed.ToUpperInvariant(), name.ToUpperInvariant())))
        .Where(match => match.Edits <= Math.Max(1, match.Name.Length / LettersPerEdit))
        .OrderBy(match => match.Edits)
        .Select(match => match.Name)
        .FirstOrDefault();

    /// <summary>An edit is a letter added, left out or replaced, or two neighbours swapped.</summary>
    private static int EditDistance(string typed, string name)
    {
        var edits = new int[typed.Length + 1, name.Length + 1];
        for (int t = 0; t <= typed.Length; t++)
        {
            for (int n = 0; n <= name.Length; n++)
                edits[t, n] = t == 0 || n == 0 ? t + n : Fewest(t, n);
        }

        return edits[typed.Length, name.Length];

        int Fewest(int t, int n)
        {
            int addedOrLeftOut = Math.Min(edits[t - 1, n], edits[t, n - 1]) + 1;
            int keptOrReplaced = edits[t - 1, n - 1] + (typed[t - 1] == name[n - 1] ? 0 : 1);
            bool isSwap = t > 1 && n > 1 && typed[t - 1] == name[n - 2] && typed[t - 2] == name[n - 1];
            return Math.Min(addedOrLeftOut, isSwap ? Math.Min(keptOrReplaced, edits[t - 2, n - 2] + 1) : keptOrReplaced);
        }
    }
}
