using System.Text;
using TcpKv.Engine;
using TcpKv.Services.Hosting;

namespace TcpKv.Services.Options;

/// <summary>What <c>--help</c> prints.</summary>
internal static class HelpText
{
    private const int Width = 100;
    private const string Indent = "      ";

    public static string For(ServerEdition edition)
    {
        var text = new StringBuilder($"""
            {edition.Title}

            Give options as --Name value or --Name=value, in any letter case. They override {EnvironmentSettings.Prefix}Name
            variables, which override the --Config file.

            """);
        foreach ((string title, Option[] options) in OptionTable.Groups)
        {
            text.Append('\n').Append(title).Append('\n');
            foreach (Option option in options.Where(option => option.IsUsedBy(edition.FixedModel ?? IoModel.Auto)))
                text.Append(Describe(option));
        }

        return text.Append("\nExit status: 0 after a drain, 1 if the server can't start, 2 for a mistake in the options.\n").ToString();
    }

    private static string Describe(Option option)
    {
        string alias = option.Alias is null ? "" : $" Also accepted as --{option.Alias}.";
        string heading = $"  --{option.Name} {option.Placeholder}  (default: {option.Default})\n";
        return heading + string.Concat(Wrap(option.Meaning + alias).Select(line => $"{Indent}{line}\n"));
    }

    private static IEnumerable<string> Wrap(string text)
    {
        int room = Width - Indent.Length;
        while (text.Length > room)
        {
            int space = text.LastIndexOf(' ', room);
            yield return text[..space];
            text = text[(space + 1)..];
        }

        yield return text;
    }
}
