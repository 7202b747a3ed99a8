using System.Runtime.CompilerServices;

namespace TcpKv.Engine;

/// <summary>How a bad setting is refused. Every message reads "NAME must be RULE."</summary>
internal static class OptionRule
{
    public static void Require(bool holds, string option, string rule)
    {
        if (!holds) throw new ArgumentException($"{option} must be {rule}.");
    }

    public static void RequireDefined<T>(T value, [CallerArgumentExpression(nameof(value))] string option = "") where T : struct, Enum =>
        Require(Enum.IsDefined(value), option, "one of " + string.Join(", ", Enum.GetNames<T>()));
}

/// <summary>The numbers that a setting takes. The server's command line checks against these too.</summary>
internal readonly record struct OptionRange(int Least, int Most)
{
    public static OptionRange Count { get; } = new(1, int.MaxValue);

    public static OptionRange Loops { get; } = new(1, 1024);

    public static OptionRange SpinMicroseconds { get; } = new(0, 1_000_000);

    /// <summary>Up to thirty days.</summary>
    public static OptionRange Seconds { get; } = new(0, 30 * 24 * 60 * 60);

    public bool Holds(double value) => value >= Least && value <= Most;

    public void Require(double? value, [CallerArgumentExpression(nameof(value))] string option = "") =>
        OptionRule.Require(value is null || Holds(value.Value), option, Most == int.MaxValue ? $"at least {Least}" : $"from {Least} to {Most}");
}
