using System.Runtime.CompilerServices;
using Spectre.Console;

namespace TcpKv.Cli.Load;

internal static class Flag
{
    /// <summary>A message if a property's value is out of range, naming the flag of the same name; otherwise null.</summary>
    public static string? Outside(double? value, double least, double most, [CallerArgumentExpression(nameof(value))] string name = "") =>
        value is null || (value >= least && value <= most) ? null : $"--{name} must be from {least} to {most}, not {value}.";

    public static ValidationResult Verdict(string? problem) => problem is null ? ValidationResult.Success() : ValidationResult.Error(problem);
}
