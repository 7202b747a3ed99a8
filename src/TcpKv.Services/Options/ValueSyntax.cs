using System.Globalization;
using System.Net;
using System.Net.Sockets;

namespace TcpKv.Services.Options;

internal delegate bool TryParse<T>(string text, out T value);

/// <summary>The values that an option takes: how to read one, and how to describe them in help and in errors.</summary>
internal sealed record ValueSyntax<T>(string Placeholder, string Expected, TryParse<T> TryParse);

/// <summary>The kinds of value that the options use.</summary>
internal static class ValueSyntax
{
    /// <summary>Eleven days: in milliseconds it still fits the 32 bits that timers take.</summary>
    private const int MaxSeconds = 1_000_000;

    public static ValueSyntax<int> Port { get; } = Whole(0, IPEndPoint.MaxPort) with { Placeholder = "PORT" };

    public static ValueSyntax<bool> Boolean { get; } = new("true|false", "true or false", bool.TryParse);

    public static ValueSyntax<double> Seconds { get; } = new(
        "SECONDS",
        $"a number of seconds from 0 to {MaxSeconds}, such as 30 or 0.5",
        (string text, out double value) =>
            double.TryParse(text, NumberStyles.Float, CultureInfo.InvariantCulture, out value) && value is >= 0 and <= MaxSeconds);

    public static ValueSyntax<IPAddress> Address { get; } = new(
        "ADDRESS", "an IP address with no port, such as 127.0.0.1, 0.0.0.0 or ::1", TryParseAddress);

    // "C:\temp\new.log" is valid JSON, but holds a tab and a line feed.
    public static ValueSyntax<string?> File { get; } = new(
        "FILE",
        "the path of a file (in JSON, write each backslash twice)",
        (string text, out string? value) => !string.IsNullOrWhiteSpace(value = text) && !text.Any(char.IsControl));

    public static ValueSyntax<int> Whole(int min, int max = int.MaxValue) => new(
        "N",
        $"a whole number from {min} to {max}",
        (string text, out int value) =>
            int.TryParse(text, NumberStyles.Integer, CultureInfo.InvariantCulture, out value) && value >= min && value <= max);

    // Enum.TryParse alone would also take numbers and lists of names.
    public static ValueSyntax<T> OneOf<T>(params T[] except) where T : struct, Enum => new(
        "NAME",
        $"one of {string.Join(", ", Enum.GetValues<T>().Except(except))}",
        (string text, out T value) =>
            Enum.TryParse(text, ignoreCase: true, out value) && text.Trim().All(char.IsAsciiLetter) && !except.Contains(value));

    // IPAddress.TryParse alone reads "7000" and "10.1" as addresses, "010.0.0.1" as octal, and drops the port of "[::1]:80".
    private static bool TryParseAddress(string text, out IPAddress value)
    {
        text = text.Trim();
        return IPAddress.TryParse(text, out value!) && (value.AddressFamily == AddressFamily.InterNetwork
            ? value.ToString() == text
            : !text.Contains("]:", StringComparison.Ordinal));
    }
}
