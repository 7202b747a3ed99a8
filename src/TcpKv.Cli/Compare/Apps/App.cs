using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A user's own program, which is started once for each contender.</summary>
/// <param name="Name">What its rows begin with. Empty if it is the only one and was given none.</param>
/// <param name="Words">Its command.</param>
internal sealed partial record App(string Name, IReadOnlyList<string> Words)
{
    /// <summary>Whether it has the engine under Kestrel. Like the next two, that is known once it has been started.</summary>
    public bool IsTransport { get; private set; }

    /// <summary>Whether it has no TcpKv of its own, and got the transport from the startup hook.</summary>
    public bool IsUntouched { get; private set; }

    /// <summary>Whether its own configuration asks for inline dispatch.</summary>
    public bool DispatchesInline { get; set; }

    /// <summary>Whether it is one of the tool's own commands, whose words are the tool's arguments.</summary>
    public bool IsOwn { get; init; }

    /// <summary>Reads <c>[NAME=]COMMAND</c>.</summary>
    /// <exception cref="FormatException">It is no command.</exception>
    public static App Parse(string text, string usualName)
    {
        Match named = NamedCommand().Match(text);
        string name = named.Success ? named.Groups[1].Value : usualName;
        Contenders.RequireFitName(name);
        return new App(name, CommandWords.Split(text[named.Length..]));
    }

    public void Learn(ServerProcess process)
    {
        IsTransport = process.Report.IsTransport;
        IsUntouched = process.Hook == HookProgress.Attached;
        DispatchesInline = IsTransport && process.Report.Dispatch == "Inline";
    }

    /// <summary>This program on one of the tool's models.</summary>
    public Contender On(Contender model) => model with { App = this, Arguments = [], Name = Name == "" ? model.Name : $"{Name}: {model.Name}" };

    [GeneratedRegex(@"^\s*([^\s=""'/\\]+)=")]
    private static partial Regex NamedCommand();
}
