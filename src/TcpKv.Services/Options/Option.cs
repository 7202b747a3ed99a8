using System.Globalization;
using TcpKv.Engine;

namespace TcpKv.Services.Options;

/// <summary>One row of <see cref="OptionTable"/>.</summary>
internal abstract class Option(string name, string meaning)
{
    public string Name => name;

    public string Meaning => meaning;

    /// <summary>Another name that is accepted.</summary>
    public string? Alias { get; init; }

    /// <summary>Describes a default that depends on the machine, or what having no value means.</summary>
    public string? DefaultText { get; init; }

    /// <summary>The models that have a use for the option; null for all of them.</summary>
    public IoModel[]? Models { get; init; }

    public string Default => DefaultText ?? Show(new ServerOptions())!;

    public abstract string Placeholder { get; }

    /// <summary>The values that the option takes, in words.</summary>
    public abstract string Expected { get; }

    /// <summary>Whether the model has a use for the option. <c>Auto</c> accepts every option, because the engine picks its model only when it starts.</summary>
    public bool IsUsedBy(IoModel model) => model == IoModel.Auto || (Models?.Contains(model) ?? true);

    public abstract bool TrySet(ServerOptions options, string text);

    /// <summary>The value as a user would type it, or null if there is none.</summary>
    public abstract string? Show(ServerOptions options);
}

internal sealed class Option<T>(
    string name, ValueSyntax<T> syntax, Func<ServerOptions, object?> get, Action<ServerOptions, T> set, string meaning)
    : Option(name, meaning)
{
    public override string Placeholder => syntax.Placeholder;

    public override string Expected => syntax.Expected;

    public override bool TrySet(ServerOptions options, string text)
    {
        if (!syntax.TryParse(text, out T value))
            return false;

        set(options, value);
        return true;
    }

    public override string? Show(ServerOptions options) => get(options) switch
    {
        null => null,
        bool flag => flag ? "true" : "false",
        ServicePortName[] names => string.Join(',', names),
        var value => Convert.ToString(value, CultureInfo.InvariantCulture),
    };
}
