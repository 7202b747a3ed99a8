using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A user's own program, which is started once for each contender.</summary>
/// <param name="Name">What its rows begin with. Empty if it is the only one and was given none.</param>
/// <param name="Words">Its command.</param>
internal sealed partial record App(string Name, IReadOnlyList<string> Words)
{
    public const string PortPlaceholder = "{port}";
    public const string AddressPlaceholder = "{address}";

    /// <summary>Whether it has the engine under Kestrel. That is known once it has been started.</summary>
    public bool IsTransport { get; set; }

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

    /// <summary>This program on one of the tool's models: on the transport, once with each kind of dispatch.</summary>
    public IEnumerable<Contender> On(Contender model)
    {
        Contender own = model with { App = this, Arguments = [], Name = Name == "" ? model.Name : $"{Name}: {model.Name}" };
        if (!IsTransport || model.Kind == ContenderKind.Kestrel)
            return [own];

        return
        [
            own with { Setting = own.Setting! with { Dispatch = "ThreadPool" } },
            own with { Name = $"{own.Name} + Inline", Setting = own.Setting! with { Dispatch = "Inline" } },
        ];
    }

    [GeneratedRegex(@"^\s*([^\s=""'/\\]+)=")]
    private static partial Regex NamedCommand();
}
