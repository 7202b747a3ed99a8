namespace TcpKv.Services.Options;

/// <summary>A value as the user gave it, and where: "on the command line", "in TCPKV_Port", "in server.json".</summary>
internal sealed record Setting(Option Option, string Text, string Origin)
{
    /// <exception cref="OptionException">The option doesn't take this value.</exception>
    public void ApplyTo(ServerOptions options)
    {
        if (!Option.TrySet(options, Text))
            throw new OptionException($"{Option.Name} {Origin} must be {Option.Expected}, not {Quote(Text)}.");
    }

    /// <exception cref="OptionException">No option has this name.</exception>
    public static Option FindOption(string name, string origin)
    {
        if (OptionTable.Find(name) is { } option)
            return option;

        string advice = OptionTable.NearestName(name) is { } near ? $"Did you mean {near}?" : "--help lists the options.";
        throw new OptionException($"Unknown option {Quote(name)} {origin}. {advice}");
    }

    /// <summary>Shows the user's text in a message, with what a terminal would obey or hide spelled out.</summary>
    public static string Quote(string text) =>
        $"'{string.Concat(text.Select(letter => IsHidden(letter) ? $"\\u{(int)letter:x4}" : letter.ToString()))}'";

    private static bool IsHidden(char letter) =>
        char.IsControl(letter) || (letter != ' ' && char.IsSeparator(letter))
        || char.GetUnicodeCategory(letter) == System.Globalization.UnicodeCategory.Format;
}
