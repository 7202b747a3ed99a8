using System.Reflection;
using Xunit.Sdk;

namespace TcpKv.Testing;

/// <summary>Runs a theory on each production model that this system permits, and on the baseline.</summary>
[AttributeUsage(AttributeTargets.Method, AllowMultiple = true)]
public sealed class EveryContenderAttribute(params object?[] furtherArguments) : DataAttribute
{
    /// <summary>Passed to the theory after the contender's name.</summary>
    public IReadOnlyList<object?> FurtherArguments => furtherArguments;

    public bool Baseline { get; set; } = true;

    /// <summary>Adds the contenders with inline completions, which need a <see cref="ServerProcess"/>.</summary>
    public bool Inline { get; set; }

    public bool Textbook { get; set; }

    public override IEnumerable<object?[]> GetData(MethodInfo testMethod) =>
        Contenders.Production
            .Append(Contenders.Kestrel)
            .Concat(Inline ? [Contenders.EventLoopInline, Contenders.KestrelInline] : [])
            .Concat(Textbook ? Contenders.Textbook : [])
            .Where(contender => Baseline || !Contenders.IsBaseline(contender))
            .Select(contender => (object?[])[contender, .. furtherArguments]);
}
