using System.Net;
using System.Runtime.CompilerServices;
using Spectre.Console;

namespace TcpKv.Cli;

/// <summary>The values that a flag may have.</summary>
internal readonly record struct FlagRange(double Least, double Most)
{
    /// <inheritdoc cref="Flag.Outside"/>
    public string? Check(double? value, [CallerArgumentExpression(nameof(value))] string name = "") => Flag.Outside(value, Least, Most, name);
}

/// <summary>Checks flags, and holds the ranges that several commands share.</summary>
internal static class Flag
{
    public static readonly FlagRange Port = new(1, IPEndPoint.MaxPort);
    public static readonly FlagRange Connections = new(1, 10_000_000);
    public static readonly FlagRange Rate = new(0.001, 100_000_000);
    public static readonly FlagRange ConnectRate = Rate with { Least = 1 };
    public static readonly FlagRange Seconds = new(0.001, 30 * TimeSpan.SecondsPerDay);
    public static readonly FlagRange SecondsOrZero = Seconds with { Least = 0 };

    /// <summary>A message if a property's value is out of range, naming the flag of the same name; otherwise null.</summary>
    public static string? Outside(double? value, double least, double most, [CallerArgumentExpression(nameof(value))] string name = "") =>
        value is null || (value >= least && value <= most) ? null : $"--{name} must be from {least} to {most}, not {value}.";

    /// <exception cref="CliException">The flag's value is malformed.</exception>
    public static T Parse<T>(string flag, Func<T> parse)
    {
        try
        {
            return parse();
        }
        catch (Exception error) when (error is FormatException or ArgumentException or IOException)
        {
            throw CliException.Usage($"--{flag}: {error.Message}");
        }
    }

    public static ValidationResult ToResult(string? problem) => problem is null ? ValidationResult.Success() : ValidationResult.Error(problem);
}
