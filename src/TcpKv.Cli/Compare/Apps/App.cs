using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A user's own program, which is started once for each contender.</summary>
/// <param name="Name">What the names of its rows begin with. It is empty for a single program that was given no name.</param>
/// <param name="Words">The program and its arguments.</param>
internal sealed partial record App(string Name, IReadOnlyList<string> Words)
{
    /// <summary>What its first copy showed. Null until that has run.</summary>
    public AppFacts? Facts { get; set; }

    /// <summary>Whether it is one of the tool's own commands, whose words are the tool's arguments.</summary>
    public bool IsOwn { get; init; }

    /// <summary>Reads <c>[NAME=]COMMAND</c>.</summary>
    /// <exception cref="FormatException">The command is empty or malformed, or the name is too long.</exception>
    public static App Parse(string text, string usualName)
    {
        Match named = NamedCommand().Match(text);
        string name = named.Success ? named.Groups[1].Value : usualName;
        Contenders.ValidateName(name);
        return new App(name, CommandWords.Split(text[named.Length..]));
    }

    /// <summary>This program on one of the tool's models. Under Kestrel, every model of ours comes with the package, which stops the spinning.</summary>
    public Contender On(Contender model) => model with
    {
        App = this,
        Arguments = [],
        Name = Name == "" ? model.Name : $"{Name}: {model.Name}",
        StopsSpinning = model.StopsSpinning || (model.Kind == ContenderKind.Model && Facts is { Report.IsTransport: true }),
    };

    /// <summary>The rows that the verdict needs.</summary>
    public IEnumerable<Contender> UsualModels() => Facts is { Report: { IsTransport: false } report }
        ? Contenders.ForLibraryApp.Prepend(Contenders.Running(report.Setting)).Distinct()
        : Contenders.ForWebApp;

    [GeneratedRegex(@"^\s*([^\s=""'/\\]+)=")]
    private static partial Regex NamedCommand();
}
