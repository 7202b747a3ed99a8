using System.Runtime.CompilerServices;

namespace TcpKv.Cli.Load;

internal static class Flag
{
    /// <summary>A message if a property's value is out of range, naming the flag of the same name; otherwise null.</summary>
    public static string? Outside(double? value, double least, double most, [CallerArgumentExpression(nameof(value))] string name = "") =>
        value is null || (value >= least && value <= most) ? null : $"--{name} must be from {least} to {most}, not {value}.";
}
